#pragma once

#include <cstdint>
#include <extattn/extattn.hpp>
#include <optional>
#include <ostream>

#include "tests/support/guarded.h"
#include "tests/support/on_each_target.h"

namespace extattn::testing {

// EA if it has only slots, self-attention if it has only heads, and the hybrid if it has both.
struct AttentionShape {
  size_t batch;
  size_t tokens;
  size_t channels;
  size_t slots;
  size_t heads;
};

std::ostream& operator<<(std::ostream& stream, const AttentionShape& shape);

inline constexpr std::array kNorms{EXTATTN_L2_SOFTMAX, EXTATTN_SOFTMAX_L1, EXTATTN_SLOT_SOFTMAX_L1,
                                   EXTATTN_SOFTMAX, EXTATTN_SLOT_SOFTMAX};

// How x lies in memory.
enum class Layout : std::uint8_t {
  tokens_first,
  channels_first,
  spaced_rows,
  spaced_columns,
  reversed
};
enum class Weights : std::uint8_t { fixed, per_call, per_sample };

// y is tokens-first here, whatever the call's layout.
struct Results {
  Floats y;
  Floats attention;
  std::vector<std::int64_t> used_slots;

  bool operator==(const Results&) const = default;
};

struct AttentionCase {
  AttentionShape shape;
  Floats x;       // tokens-first
  Memory memory;  // with Weights::per_sample, mk and mv hold a pair for each sample
  Floats gate_weight, gate_bias, qkv, out, qkv_bias, out_bias;
  size_t out_channels = 0;
  std::optional<size_t> window;
  extattn_low_pass over = EXTATTN_OVER_TOKENS;
  size_t grid_width = 0;
  std::vector<std::uint8_t> mask;
  std::vector<std::int64_t> active_slots;
  Weights weights = Weights::fixed;
  Layout layout = Layout::tokens_first;
  bool y_channels_first = false;
  bool wants_attention = false;
  extattn_precision precision = EXTATTN_F32;

  // The weights are freed before it returns.
  [[nodiscard]] Operator create(extattn_options options, Edge edge = Edge::end) const;

  // Runs with every array against a guard page.
  [[nodiscard]] Results run(const Operator& op, Edge edge = Edge::end) const;

  // A sample's live rows of an array with a row for each token.
  [[nodiscard]] Matrix sample_of(const Floats& batch, size_t sample) const;

  [[nodiscard]] size_t expected_slots(size_t sample) const;
  [[nodiscard]] Matrix expected_attention(size_t sample) const;
  [[nodiscard]] Matrix expected(size_t sample) const;

 private:
  [[nodiscard]] Memory memory_of(size_t sample) const;
  [[nodiscard]] Matrix input_of_external(size_t sample) const;
};

std::ostream& operator<<(std::ostream& stream, const AttentionCase& test);

class AttentionTest : public OnEachTarget {
 protected:
  AttentionCase random_case(const AttentionShape& shape);

  // Draws weights to fit the options that `test` has by now.
  void draw_memory(AttentionCase& test, bool with_biases = false);

  // Runs of padding, scattered padding, or none or all of it. It fills the padding with NaN.
  void draw_mask(AttentionCase& test);

  size_t up_to(size_t most) { return ((size_near_a_tile() - 1) % most) + 1; }

  void draw_heads_and_norm(AttentionCase& test, size_t heads);

  // Sometimes active_slots, and sometimes a gate.
  void draw_slot_limits(AttentionCase& test);

  AttentionCase random_hybrid(size_t slots, size_t least_depth = 1);

  // Mk is the identity, so x holds the scores.
  AttentionCase case_of_scores(size_t tokens, size_t slots, extattn_norm norm);

  bool coin() { return between(0, 1) == 1; }

  static extattn_options with_threads(int threads) { return {threads, target_name()}; }
  static void expect_matches_reference(const AttentionCase& test,
                                       std::optional<double> tolerance = {});

  // Shapes of each kind that are large enough to be shared, by samples and by tokens.
  static constexpr std::array<AttentionShape, 8> kSharedShapes{{{1, 1000, 70, 40, 0},
                                                                {7, 197, 96, 64, 0},
                                                                {1, 70, 256, 64, 0},
                                                                {37, 5, 200, 64, 0},
                                                                {1, 500, 48, 0, 3},
                                                                {5, 65, 64, 0, 2},
                                                                {1, 300, 64, 24, 4},
                                                                {11, 64, 96, 64, 3}}};
};

}  // namespace extattn::testing
