// Takes a chunk of tokens through each pass of generators/algorithm/gradients.h. It owns no memory.
#pragma once

#include "runtime/cpu/memory_gradient.h"
#include "runtime/cpu/normaliser.h"
#include "runtime/cpu/scorer.h"

namespace extattn::runtime {

// Where some tokens' parts of the weights' gradients add up. Each is null unless it is wanted.
struct WeightSums {
  Rows<float> mk;  // for each memory, as are the others
  Rows<float> mv;  // transposed
  Rows<float> key_bias;
  Rows<float> value_bias;
};

struct GradientChunk {
  TokenArray x;
  TokenArray of_y;
  TokenArray of_x;  // null unless it is wanted
  size_t tokens;
  const std::int32_t* live;
  bool has_holes;
  const Dropout* dropout;
  const float* gains;   // for each token
  size_t sample_lanes;  // of short samples, or else 0
  const Scorer::Limits* limits;
  const float* column_logsumexp;
  // The first pass leaves these three for the second, which needs the sums of all the chunks.
  float* scores;
  float* of_logits;
  float* column_sums;
};

class ChunkGradients {
 public:
  // One worker's memory.
  struct Room {
    ChunkRoom chunk;
    float* staged_input;
    float* staged_output;
    Block attention;
    MemoryGradient keys;
    MemoryGradient values;
  };

  ChunkGradients(const Cpu& cpu, const ExternalForm& form);

  void place(Arena& arena);
  void fill(const extattn_weights& weights, const extattn_gradients& wanted);

  Room take_room(Arena& arena) const;
  [[nodiscard]] const Scorer& scorer() const { return scorer_; }
  [[nodiscard]] const ChunkShape& shape() const { return shape_; }

  // Of the column sums, which have each head's padded to whole vectors.
  [[nodiscard]] size_t columns() const { return form_.heads * padded_slots_; }

  // The values' gradients need only the first.
  [[nodiscard]] bool needs_second_pass() const { return needs_second_pass_; }
  void first_pass(const GradientChunk& chunk, const WeightSums& sums, const Room& room) const;
  void second_pass(const GradientChunk& chunk, const WeightSums& sums, const Room& room) const;

 private:
  [[nodiscard]] Tokens<const float> read_live(const TokenArray& array, const GradientChunk& chunk,
                                              float* staging) const;
  [[nodiscard]] Scores block_of(size_t product, float* all, const GradientChunk& chunk) const;
  // The next chunk's part of an array, and of a block that is kept between the passes.
  [[nodiscard]] Ahead ahead_of(const TokenArray& array, Range channels, Block kept,
                               const GradientChunk& chunk) const;
  void score(const GradientChunk& chunk, const Room& room) const;

  // Gives a kernel the arguments that both passes share, for one head, and then the others.
  template <typename Kernel, typename... More>
  void call_step(Kernel kernel, const GradientChunk& chunk, size_t product, size_t head,
                 const More&... more) const;

  Cpu cpu_;
  ExternalForm form_;
  ChunkShape shape_;
  size_t padded_slots_;
  Scorer scorer_;
  GuardedLinear to_attention_;  // by mv, transposed
  Linear to_x_;                 // by mk, transposed
  bool needs_second_pass_ = true;
};

}  // namespace extattn::runtime
