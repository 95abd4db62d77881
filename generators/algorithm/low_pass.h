// The hybrid block's split of its tokens: External Attention gets `low`, self-attention `high`.
#pragma once

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

struct SplitFrequencies {
  Func low{"low"};    // (channel, token): the mean of a token and its two neighbours
  Func high{"high"};  // (channel, token): the remainder

  // x is (channel, token). Tokens outside first..last count as zero.
  SplitFrequencies(const Func& x, const Expr& first, const Expr& last) {
    const Expr before = Halide::select(row > first, x(column, Halide::max(row - 1, first)), 0.0F);
    const Expr after = Halide::select(row < last, x(column, Halide::min(row + 1, last)), 0.0F);
    low(column, row) = (before + x(column, row) + after) / 3.0F;
    high(column, row) = x(column, row) - low(column, row);
  }
};

}  // namespace extattn::algorithm
