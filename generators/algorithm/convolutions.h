// The layers of a convolutional network that are no plain matrix product. An image has a row for
// each pixel and a column for each channel.
#pragma once

#include <functional>
#include <vector>

#include "generators/algorithm/layers.h"
#include "generators/algorithm/quantise.h"
#include "generators/plan/winograd.h"

namespace extattn::algorithm {

inline const Var line{"line"};

// image(channel, x, y), or zero outside it.
inline Expr zero_padded(const Func& image, const Expr& channel, const Expr& x, const Expr& y,
                        const Expr& width, const Expr& height) {
  return only_if(x >= 0 && x < width && y >= 0 && y < height, image(channel, x, y), 0.0F);
}

// Each channel meets its own filter. The result is (column, pixel of a line, vector, line).
//
// The sum runs over the input's pixels for a whole run of results, so that each is loaded once.
inline Affine depthwise(const std::function<Expr(const Expr& x, const Expr& y)>& padded,
                        const Func& filters, const Expr& bias, int side, int stride,
                        const Epilogue& epilogue) {
  const Vars axes{column, row, vector, line};
  RDom k(0, ((kDepthwiseRun - 1) * stride) + side, 0, side, "k");
  const Expr tap = k.x - (row % kDepthwiseRun * stride);
  k.where(tap >= 0 && tap < side);
  const Expr pixel =
      padded((row / kDepthwiseRun * kDepthwiseRun * stride) + k.x, (line * stride) + k.y);
  Func total = define("filtered", axes, bias);
  total(axes) += pixel * filters(column, Halide::clamp(tap, 0, side - 1), k.y, vector);
  return {{{total, k}}, value(total), epilogue};
}

// One of plan/winograd.h's transforms. It is applied down the lines and then along them.
struct WinogradTransform {
  using Line = std::vector<Expr>;
  using Step = Line (*)(const Line&);

  int given_side;
  int side;    // of the result
  Func down;   // (column, row, vector, line)
  Expr along;  // at the same axes

  // `square` is (column, row, vector, line), and is for results in tiles of `tile`.
  WinogradTransform(const Func& square, int tile, Step step)
      : given_side(winograd::side_for(tile)) {
    const auto mixed = [&](const Func& source, const Var& axis) {
      Line given(given_side);
      for (int i = 0; i < given_side; ++i) given[i] = value_at(source, axis, i);
      const Line results = step(given);
      side = static_cast<int>(results.size());
      return Halide::mux(axis % side, results);
    };
    down = define("down", square.args(), mixed(square, line));
    along = mixed(down, row);
  }

  static bool is_small(const Line& given) {
    return given.size() == winograd::side_for(winograd::kSmallTile);
  }

  static Line of_input(const Line& d) {
    if (is_small(d)) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
    const Expr even = d[4] - (4 * d[2]);
    const Expr odd = d[3] - (4 * d[1]);
    const Expr near_even = d[4] - d[2];
    const Expr near_odd = d[3] - d[1];
    return {(4 * d[0]) + (d[4] - (5 * d[2])),
            even + odd,
            even - odd,
            near_even + (2 * near_odd),
            near_even - (2 * near_odd),
            (4 * d[1]) + (d[5] - (5 * d[3]))};
  }

  static Line of_products(const Line& m) {
    const Expr sum = m[1] + m[2];
    const Expr difference = m[1] - m[2];
    if (is_small(m)) return {m[0] + sum, difference - m[3]};
    const Expr far_sum = m[3] + m[4];
    const Expr far_difference = m[3] - m[4];
    return {m[0] + sum + far_sum, difference + (2 * far_difference), sum + (4 * far_sum),
            difference + (8 * far_difference) + m[5]};
  }
};

// Each row is a weighted sum of some rows of x. That is an average pool, a resize, MobileViT's
// unfolding or a copy, as the tables have it. They are (tap, row).
inline Affine blend_rows(const Func& x, const Func& sources, const Func& shares, const Expr& taps,
                         const Epilogue& epilogue) {
  const RDom tap(0, taps, "tap");
  const Product sum =
      multiply("blend", tap, shares(tap, row), x(column, index_from(sources(tap, row))));
  return {sum, value(sum.total), epilogue};
}

// The same with a maximum, which keeps a NaN so that an overflow shows.
struct MaxOfRows {
  Reduction peak;
  Func y;

  MaxOfRows(const Func& x, const Func& sources, const Expr& taps)
      : peak{define("peak", {column, row}, kNoLogit), RDom(0, taps, "tap")} {
    const Expr next = x(column, index_from(sources(peak.domain, row)));
    const Expr most = value(peak.total);
    const Expr is_lower = exactly(Halide::Internal::Call::strict_lt, Halide::Bool(), next, most);
    peak.total(column, row) = Halide::select(is_lower || size_bits(most) > 0x7F800000, most, next);
    y = copy_of("y", peak.total);
  }
};

// The last step of squeeze-and-excite.
struct Excite {
  Func y;

  Excite(const Func& x, const Func& gate)
      : y(define("y", {column, row}, x(column, row) * hard_sigmoid(gate(column)))) {}
};

}  // namespace extattn::algorithm
