// From 8-bit RGB pixels to a network's input.
//
// Resizing filters along one axis, rounds to 8 bits, then filters along the other, all in fixed
// point. Pillow does the same, so a photo gives the very pixels that it would give in training.
#pragma once

#include <cstdint>

#include "generators/algorithm/pieces.h"
#include "generators/plan/constants.h"

namespace extattn::algorithm {

inline const Var colour{"colour"};

inline Expr round_to_byte(const Expr& fixed_point) {
  return Halide::saturating_cast<uint8_t>((fixed_point + (1 << (kFilterBits - 1))) >> kFilterBits);
}

struct FilterAlongX {
  Reduction sum;
  Func filtered{"filtered"};  // (colour, x, y)

  // image is (colour, x, y). Output pixel x weighs `taps` pixels from starts(x) on, by
  // weights (colour, tap, x).
  FilterAlongX(const Func& image, const Func& starts, const Func& weights, const Expr& taps)
      : sum{Func("sum"), RDom(0, taps, "tap")} {
    const RDom& tap = sum.domain;
    sum.total(colour, column, row) = 0;
    sum.total(colour, column, row) +=
        Halide::cast<int32_t>(image(colour, index_from(starts(column)) + tap, row)) *
        weights(colour, tap, column);
    filtered(colour, column, row) = round_to_byte(sum.total(colour, column, row));
  }
};

struct FilterAlongY {
  Reduction sum;
  Func filtered{"filtered"};  // (byte, y)

  // image is (byte, y). Output line y weighs `taps` lines from starts(y) on, by weights (tap, y).
  FilterAlongY(const Func& image, const Func& starts, const Func& weights, const Expr& taps)
      : sum{Func("sum"), RDom(0, taps, "tap")} {
    const RDom& tap = sum.domain;
    sum.total(column, row) = 0;
    sum.total(column, row) +=
        Halide::cast<int32_t>(image(column, index_from(starts(row)) + tap)) * weights(tap, row);
    filtered(column, row) = round_to_byte(sum.total(column, row));
  }
};

struct Standardise {
  Func y{"y"};  // (colour, pixel)

  Standardise(const Func& pixels, const Func& mean, const Func& deviation) {
    y(colour, column) = ((pixels(colour, column) / 255.0F) - mean(colour)) / deviation(colour);
  }
};

}  // namespace extattn::algorithm
