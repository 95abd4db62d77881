#pragma once

#include <extattn/extattn.hpp>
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

struct AttentionCase {
  AttentionShape shape;
  Floats x, mk, mv, qkv, out, qkv_bias, out_bias;

  // The weights are freed before it returns.
  [[nodiscard]] Operator create(const extattn_options& options, Edge edge = Edge::end) const;

  // Runs with x, y and the workspace each against a guard page.
  [[nodiscard]] Floats run(const Operator& op, Edge edge = Edge::end) const;

  [[nodiscard]] Matrix sample_of(const Floats& batch, size_t sample) const;
  [[nodiscard]] Matrix expected(size_t sample) const;
};

class AttentionTest : public OnEachTarget {
 protected:
  AttentionCase random_case(const AttentionShape& shape);

  static extattn_options with_threads(int threads) { return {threads, target().name}; }
  static void expect_matches_reference(const AttentionCase& test);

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
