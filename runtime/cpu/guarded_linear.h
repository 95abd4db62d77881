// Keeps a quantised linear layer accurate whatever its tokens hold, by doing in plain f32 each
// token whose rounding error would show. generators/algorithm/outliers.h has the measurements.
//
// A few tokens of each sample set a limit on a token's size. The choice for a token depends on
// nothing but its sample, so neither the threads nor the rest of the batch can change a bit.
#pragma once

#include <bit>

#include "runtime/cpu/linear.h"

namespace extattn::runtime {

// The tokens that stand for a sample. They fit in one vector.
struct Probe {
  size_t count;
  size_t step;

  // `stride` is that of the tokens' rows, which a kernel takes in 32 bits.
  Probe(size_t tokens, size_t lanes, size_t stride)
      : count(std::bit_floor(std::clamp<size_t>(tokens, 1, lanes))),
        step(std::min(tokens / count, size_t{INT32_MAX} / std::max<size_t>(stride, 1))) {}

  [[nodiscard]] size_t token(size_t index) const { return (index * step) + (step / 2); }
  [[nodiscard]] Rows<const float> rows_of(Rows<const float> x) const {
    return {x[token(0)], step * x.stride};
  }
};

class GuardedLinear {
 public:
  // A network tames its own outliers, at no cost in speed, so there it has no guard.
  GuardedLinear(const Cpu& cpu, size_t outputs, size_t inputs, size_t layers, bool is_guarded,
                bool may_rotate = false);

  void place(Arena& arena);
  void fill(const float* weights, const float* bias);
  // From weights with a row for each input, and no bias. There must be no guard.
  void fill_transposed(const float* weights);

  [[nodiscard]] const Linear& linear() const { return linear_; }
  [[nodiscard]] bool has_guard() const { return has_guard_; }

  // Whether quantising saves more than a limit costs, where one serves this many vectors of tokens.
  [[nodiscard]] bool repays_limit(size_t vectors) const {
    return has_guard_ && vectors * linear_.outputs() >= kLeastGuardedRows;
  }

  // A limit for each token of a block, from the `sample_lanes` tokens of its sample.
  void find_limits(size_t layer, Rows<const float> block, size_t vectors, size_t sample_lanes,
                   float* limits) const;

  // For Linear::run, from the rows of a sample's probe. `scratch` is as for that.
  [[nodiscard]] SizeLimit find_limit(const Probe& probe, Rows<const float> rows, size_t tokens,
                                     float* scratch) const;

  struct Room {
    Operand operand;
    float* results;  // of one vector of tokens
  };

  // The first `outputs` of a layer, from the channels of x that start at `channel`. `limits` has a
  // row for each vector of tokens. Where it is null and there is a guard, all are in plain f32.
  void to_block(size_t layer, size_t outputs, ChunkInput& x, size_t channel,
                Rows<const float> limits, Block y, const Room& room, const Ahead& ahead) const;

 private:
  static constexpr size_t kLeastGuardedRows = 96;

  const Target* target_;
  Linear linear_;
  bool has_guard_;
  bool has_rows_;
  Rows<float> rows_;   // the weights as they came, for dot products
  Rows<float> sizes_;  // for each layer: the mean squares of its columns, its rows and its scales
};

}  // namespace extattn::runtime
