// The hybrid block:
//
//   low = the mean of each value of x and its neighbours
//   y   = external_attention(low) + self_attention(x - low)
//
// Each kind of attention has its own file. The sum is the residual of self-attention's last layer.
#pragma once

#include <utility>

#include "generators/algorithm/fixed_point.h"
#include "generators/algorithm/pieces.h"
#include "generators/plan/constants.h"

namespace extattn::algorithm {

// The mean of each value and the two that lie `step` from it along `axis`. The value is at `place`
// in a line of `length`, and past the line's ends there are zeros.
inline Func mean_of_three(const Func& x, const Axis& axis, const Expr& step, const Expr& place,
                          const Expr& length) {
  const auto neighbour = [&](const Expr& exists, const Expr& at) {
    const Expr inside = Halide::clamp(Halide::likely(at), 0, axis.extent - 1);
    return Halide::select(exists, Halide::likely(value_at(x, axis.var, inside)), 0);
  };
  const Expr sum = neighbour(place > 0, axis.var - step) + value(x) +
                   neighbour(place < length - 1, axis.var + step);
  return define(
      "mean_of_three", x.args(),
      sum.type().is_float() ? sum / 3.0F : fixed::times(sum, fixed::constant(1.0 / 3, 31)));
}

struct SplitFrequencies {
  Expr over;
  Func low;
  Func high;

  // x is (channel, token, ...). The results' first row is token `first`. `choice` is a LowPass.
  SplitFrequencies(const Func& x, const Expr& channels, const Expr& tokens, const Expr& first,
                   Expr choice, const Expr& grid_width)
      : over(std::move(choice)) {
    const Axis token{row, tokens};
    const Func lines = mean_of_three(x, token, 1, row % grid_width, grid_width);
    const Expr smooth = Halide::select(
        is_over(LowPass::tokens), value(mean_of_three(x, token, 1, row, tokens)),
        is_over(LowPass::channels),
        value(mean_of_three(x, {column, channels}, 1, column, channels)),
        value(mean_of_three(lines, token, grid_width, row / grid_width, tokens / grid_width)));
    low = define("low", x.args(), value_at(define("smooth", x.args(), smooth), row, row + first));
    high = define("high", x.args(), value_at(x, row, row + first) - value(low));
  }

  [[nodiscard]] Expr is_over(LowPass choice) const { return over == static_cast<int>(choice); }
};

}  // namespace extattn::algorithm
