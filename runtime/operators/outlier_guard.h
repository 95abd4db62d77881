// Keeps a narrow linear layer accurate whatever its tokens hold, by doing in f32 each token whose
// rounding error would show. generators/algorithm/outliers.h has the measurements.
//
// A few tokens of each sample set a limit on a token's size. The choice for a token depends on
// nothing but its sample, so neither the threads nor the rest of the batch can change a bit.
#pragma once

#include "runtime/operators/linear.h"

namespace extattn::runtime {

// The tokens that stand for a sample: an even number of them, or its only one.
struct Probe {
  static constexpr size_t kMostTokens = 8;

  size_t count;
  size_t step;

  explicit Probe(size_t tokens)
      : count(tokens > 1 ? std::min(kMostTokens, tokens / 2 * 2) : tokens),
        step(tokens / std::max<size_t>(count, 1)) {}

  [[nodiscard]] size_t token(size_t index) const { return (index * step) + (step / 2); }

  // Their rows, which are copied to `spare` if x is channels-first.
  [[nodiscard]] Rows<const float> rows_of(Tokens<const float> x, Rows<float> spare = {}) const;
};

class OutlierGuard {
 public:
  // It does nothing unless it is wanted and the layer is narrow.
  OutlierGuard(const Target& target, const Linear& narrow, bool is_wanted);

  [[nodiscard]] bool is_on() const { return is_on_; }

  // `uses` are those of `wide`, and include tokens in the lanes.
  void place(Arena& arena, Linear::Uses uses = {false, true});
  // It goes on reading `weights`. The narrow layer has been filled with them.
  void fill(const Linear& narrow, const float* weights, const float* bias);

  // The size past which a token needs f32. It is 0 if most of them do.
  [[nodiscard]] float limit(const Probe& probe, Rows<const float> rows, size_t layer) const;

  // The layers in f32.
  [[nodiscard]] const Linear& wide() const { return wide_; }

  // Each of these follows a narrow product of at most Linear::rows_at_once tokens, which is not
  // needed under a limit of 0. `measure` leaves the tokens' sizes at the start of its scratch.
  void measure(const Linear& narrow, Tokens<const float> y, size_t tokens, float* scratch) const;
  [[nodiscard]] static bool any_past(float limit, const float* sizes, size_t tokens);
  void mend(size_t layer, float limit, const float* sizes, Rows<const float> x, Rows<float> y,
            size_t tokens) const;

 private:
  const Products* products_;
  bool is_int8_;
  bool is_on_;
  Linear wide_;
  Rows<float> sizes_;  // for each layer: the mean squares of its columns, its rows and its steps
};

}  // namespace extattn::runtime
