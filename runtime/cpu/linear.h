#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/common/destination.h"
#include "runtime/cpu/blocks.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

// For a product that cannot afford the rounding of 8 bits.
inline Cpu at_least_16_bits(const Cpu& cpu) {
  return {cpu.target, std::min(cpu.precision, EXTATTN_BF16)};
}

// Four bytes of an operand: a float, or a group of narrower numbers. See algorithm/numbers.h.
using Word = std::uint32_t;

// A block of tokens in a product's numbers.
struct Operand {
  Rows<Word> words;
  Rows<float> terms;  // a row for each of a token's Terms
  float centre = 0;   // which was taken off its values

  // Plain f32 needs nothing done to it.
  static Operand plain(Rows<const float> block) {
    return {{reinterpret_cast<Word*>(const_cast<float*>(block.data)), block.stride}};
  }

  // Room for this many tokens in any numbers. A tile may read on to a whole kTokenGroup.
  static Operand take(Arena& arena, size_t tokens, size_t inputs, size_t lanes) {
    const size_t padded = round_up(tokens, kTokenGroup);
    return {arena.take<Word>(padded / lanes, inputs * lanes), arena.take(kTokenTerms, padded)};
  }

  [[nodiscard]] Operand with(size_t stride, float mean = 0) const {
    return {{words.data, stride}, terms, mean};
  }
  [[nodiscard]] float* term(Term which) const { return terms[static_cast<size_t>(which)]; }
  [[nodiscard]] Operand from(size_t vector, size_t lanes) const {
    return {words.from(vector), terms.data != nullptr ? terms.from(0, vector * lanes) : terms,
            centre};
  }
};

// What to prefetch during a product: `rows` runs of `floats`, which lie `stride` apart.
struct Ahead {
  const float* start = nullptr;
  size_t floats = 0;
  size_t rows = 1;
  size_t stride = 0;
  const float* also = nullptr;  // another run, if there is time for it

  // The share of a product that does `count` of all its vectors, from `first` on.
  [[nodiscard]] Ahead part(size_t first, size_t count, size_t all) const {
    if (start == nullptr || count == all) return *this;
    const size_t each = floats / all;
    return {start + (first * each), count * each, rows, stride,
            also != nullptr ? also + (first * each) : also};
  }
};

// The tokens that meet weights which are in cache.
inline constexpr size_t kShortRows = 3 * kTokenGroup;

// Weights that no cache holds are used for up to this many tokens each time that they are loaded.
inline constexpr size_t kTallRows = 17 * kTokenGroup;

// Cuts tokens into near-equal blocks of at most that many.
inline size_t tall_step(size_t tokens) {
  return round_up(divide_up(tokens, divide_up(tokens, kTallRows)), kTokenGroup);
}

// Rows that are read where they lie. Shallow ones come in longer blocks, which share a call's cost.
inline size_t rows_in_place(size_t inputs) {
  return std::clamp(kFewFloats / inputs / kTokenGroup * kTokenGroup, kShortRows, kTallRows);
}

// A token whose size is past the limit is multiplied in plain f32. See guarded_linear.h.
struct SizeLimit {
  const float* column_sizes = nullptr;  // null: there is no limit
  float limit = 0;
};

// One or more linear layers of one size, whose weights are a block with the outputs in its lanes.
// It owns no memory, so a copy is another view.
class Linear {
 public:
  struct Uses {
    // In int8 both operands are then rotated, which only `run` does.
    bool meets_outliers = false;
    bool keeps_floats = false;  // for `plain` and `with_fewer_inputs`
    bool may_pair = true;
    bool is_cold =
        false;  // whether its weights leave the cache between calls, however few they are
    float least_input = kNoBound;  // a promise, which gives 8-bit tokens one more bit
  };

  Linear() = default;
  Linear(const Cpu& cpu, size_t outputs, size_t inputs, size_t layers, Uses uses);

  void place(Arena& arena);
  // The outputs are the weights' "tokens", so channels-first weights have a row for each input. The
  // layers' rows follow one another. The bias may be null.
  void fill(Tokens<const float> weights, const float* bias);

  // From now on it writes whole vectors, which is faster, if rows this far apart have the room.
  void pad_outputs_within(size_t stride) {
    if (const size_t whole = round_up(outputs_, cpu_.target->lanes); whole <= stride)
      outputs_ = whole;
  }

  [[nodiscard]] const Products& products() const { return *products_; }
  [[nodiscard]] bool is_plain() const { return products_->arithmetic == Arithmetic::plain; }
  [[nodiscard]] bool is_narrow() const { return products_->group > 1; }
  // Whether its weights are too many for a core's cache.
  [[nodiscard]] bool is_tall() const;
  [[nodiscard]] size_t outputs() const { return outputs_; }
  [[nodiscard]] size_t inputs() const { return inputs_; }
  [[nodiscard]] size_t words() const { return words_; }
  [[nodiscard]] float least_input() const { return uses_.least_input; }
  [[nodiscard]] size_t layers() const { return layers_; }
  [[nodiscard]] Rows<const float> floats() const { return floats_; }  // if it keeps them
  [[nodiscard]] const float* term(Term which) const { return weights_.term(which); }

  [[nodiscard]] Linear layer(size_t index) const { return layer(index, outputs_); }
  // With only its first outputs.
  [[nodiscard]] Linear layer(size_t index, size_t outputs) const;
  [[nodiscard]] Linear plain() const;

  // Keeps the first `kept` of each `period` inputs. An arena that only measures gets room for any.
  [[nodiscard]] Linear with_fewer_inputs(size_t kept, size_t period, Arena& arena) const;

  // Each makes an operand in `room`. `column_sizes` may be null if the tokens' sizes are not
  // wanted.
  [[nodiscard]] Operand quantise(Rows<const float> block, size_t vectors, const Operand& room,
                                 const float* column_sizes) const;
  [[nodiscard]] Operand quantise_rows(Rows<const float> x, size_t tokens, const Operand& room,
                                      const float* column_sizes) const;
  [[nodiscard]] bool takes_rows() const {
    return !is_plain() && quantises_rows(inputs_, products_->group, cpu_.target->lanes);
  }

  void to_block(const Operand& x, size_t vectors, const Lanes<float>& y,
                const Ahead& ahead = {}) const;
  // Outputs before `first_output` may be left as they were.
  void to_rows(const Operand& x, size_t tokens, const Destination& to, const Ahead& ahead = {},
               size_t first_output = 0) const;

  // From rows to rows, for any number of tokens.
  void run(Rows<const float> x, const Destination& to, size_t tokens, float* scratch,
           size_t first_output = 0, SizeLimit limit = {}) const;
  static size_t scratch_floats(size_t inputs, size_t tokens);

  // The product of a convolution. `image` is in this layer's numbers, with one set of terms.
  struct Patches {
    Operand image;  // its stride is that of a line, in values
    size_t lines;
    const std::int32_t* corners;
  };
  void convolve(const Patches& x, size_t pixels, const Destination& to) const;

 private:
  template <typename Multiply>
  void for_each_strip(const Destination& to, size_t rows, size_t first_output,
                      const Multiply& multiply) const;
  template <typename Kernel, typename... More>
  void multiply(Kernel kernel, size_t rows, size_t vectors, size_t words, Rows<Word> across,
                const Operand& tokens, const Operand& weights, const More&... more) const;
  void multiply_blocks(decltype(TileKernels::linear_to_rows) kernel, Tile tile, size_t rows,
                       size_t vectors, bool tokens_are_across, const Operand& tokens,
                       const Operand& weights, const Lanes<float>& y, const Destination& epilogue,
                       const Ahead& ahead) const;

  // Gives the first output that is left.
  [[nodiscard]] size_t multiply_one_row(const Operand& x, const Destination& to,
                                        size_t first_output) const;

  void run_within(SizeLimit limit, Rows<const float> x, const Destination& to, size_t tokens,
                  float* scratch, size_t first_output) const;
  void quantise_weights(Lanes<const float> block, size_t vector, size_t vectors) const;
  [[nodiscard]] bool rotates() const;
  // Gives x itself unless this layer rotates.
  [[nodiscard]] Rows<const float> rotate(Rows<const float> x, size_t rows, float* spare) const;

  Cpu cpu_;
  const Products* products_ = nullptr;
  size_t outputs_ = 0;
  size_t inputs_ = 0;
  size_t words_ = 0;  // in a row
  size_t layers_ = 0;
  size_t vectors_ = 0;          // of each layer
  size_t vectors_at_once_ = 0;  // that are quantised together
  Uses uses_;
  Block floats_;  // the weights as they came, or room for one vector of them
  float* rotated_ = nullptr;
  Operand weights_;
};

// A linear layer in memory of its own.
class OwnedLinear : public Linear {
 public:
  [[nodiscard]] Status init(const Cpu& cpu, Rows<const float> weights, const float* bias,
                            size_t outputs, size_t inputs, Uses uses = {false});

 private:
  Owned<std::byte> memory_;
};

}  // namespace extattn::runtime
