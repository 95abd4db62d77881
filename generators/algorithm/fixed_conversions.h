// Into and out of fixed point, and from one range to another. Floats are handled as their bits.
#pragma once

#include <string>
#include <vector>

#include "generators/algorithm/fixed_point.h"

namespace extattn::algorithm::fixed {

// Brings rows that lie far apart together.
struct Copy {
  Func copied;

  explicit Copy(const Func& matrix) : copied(copy_of("copied", with_axes(matrix))) {}
};

inline constexpr float kFullScale = 0x1p30F;

// A value that is to be rounded has these bits more. Halide 21 would give HVX's quantising shift a
// count of 16, of which the instruction reads only four bits.
inline constexpr int kSpareBits = 12;

inline Expr rounded(const Expr& fine) { return Halide::rounding_shift_right(fine, kSpareBits); }

// The memory behind a matrix is padded to whole vectors, and the padding holds anything.
inline Axis padded(const Expr& columns) {
  return {column, (columns + kFixedLanes - 1) / kFixedLanes * kFixedLanes};
}

inline Func filled(const Func& matrix, const Expr& columns, const Expr& filler) {
  return define("filled", {column, row}, Halide::select(column < columns, value(matrix), filler));
}

// A value for each row, found along it.
struct AlongRows {
  Reduction reduction;
  Func found;

  explicit AlongRows(const Reduction& reduction)
      : reduction(reduction), found(copy_of("found", reduction.total)) {}
};

inline AlongRows largest_in_rows(const Func& sizes, const Expr& columns) {
  return AlongRows(max_along("largest", filled(sizes, columns, 0), padded(columns), {row}, 0));
}

inline AlongRows peaks_of_rows(const Func& matrix, const Expr& columns) {
  return largest_in_rows(define("sizes", {column, row}, size_of(value(matrix))), columns);
}

inline AlongRows sums_of_rows(const Func& terms, const Expr& columns) {
  return AlongRows(
      sum_along("row_sum", filled(terms, columns, 0), padded(columns), {row}, Halide::Int(32)));
}

// The stages of a kernel that takes each row on its own, in the order in which they are needed.
struct RowWise {
  std::vector<AlongRows> along;
  std::vector<Func> for_each_row;
  std::vector<Func> matrices;

  Expr once_a_row(const std::string& name, const Expr& definition) {
    return value(for_each_row.emplace_back(define(name, {row}, definition)));
  }

  // x * gain, for a row's float that is not negative. Where that would pass 2^30, the result is
  // somewhere past 2^29, unless the caller knows that it `fits`.
  Expr amplified(const Expr& x, const Expr& gain, bool fits = false) {
    const Expr bits = Halide::reinterpret<int32_t>(once_a_row("gain", gain));
    const Expr shift = once_a_row("shift", Halide::clamp((bits >> 23) - 126, 0, 30));
    const Expr fraction =
        once_a_row("fraction", multiplier(Halide::reinterpret<float>(bits - (shift << 23))));
    const Expr limit = shifted_down(INT32_MAX, shift);
    return times(shifted_up(fits ? x : Halide::max(Halide::min(x, limit), -limit), shift),
                 fraction);
  }
};

// A row's range is the power of two above its largest float, so it is infinite after a NaN.
struct FromFloats : RowWise {
  Func range;
  Func values;

  FromFloats(const Func& bits, const Expr& columns) {
    const Func exponent = define("exponent", {column, row}, (value(bits) >> 23) & 255);
    along = {largest_in_rows(exponent, columns)};
    const Expr top = value(along[0].found);
    range = define("range", {row}, Halide::reinterpret<float>(Halide::min(top + 1, 255) << 23));
    const Expr mantissa = ((value(bits) & 0x7FFFFF) | 0x800000) << 6;
    const Expr size = shifted_down(mantissa, Halide::max(top - value(exponent), 0));
    values = define("values", {column, row},
                    Halide::select(value(exponent) == 0, 0, value(bits) < 0, -size, size));
    for_each_row = {range};
    matrices = {values};
  }
};

inline Expr float_bits(const Expr& x, const Expr& range) {
  const Expr range_bits = Halide::reinterpret<int32_t>(range);
  const Expr size = size_of(times(x, ((range_bits & 0x7FFFFF) | 0x800000) << 7));
  // The mantissa's leading one adds one more to the exponent.
  const Expr exponent = (range_bits >> 23) - headroom(size);
  const Expr bits = (exponent << 23) + (shifted_up(size, headroom(size)) >> 7);
  return Halide::select(size == 0 || exponent < 0, 0, bits | (x & INT32_MIN));
}

// Its range is 256 steps.
inline Expr from_byte(const Expr& byte, const Expr& zero) {
  return (Halide::cast<int32_t>(byte) - zero) << 22;
}

struct Quantised : RowWise {
  Func values;

  Quantised(Halide::Type type, const Expr& x, const Expr& range, const Expr& inverse_step,
            const Expr& zero) {
    const Expr steps = amplified(x, range * (inverse_step / kFullScale));
    values = define("quantised", {column, row}, Halide::saturating_cast(type, steps + zero));
    matrices = {values};
  }
};

// It saturates at half the new range. With a range of 2^14 the result is a logit.
inline Expr rescaled(RowWise& stages, const Expr& x, const Expr& range, const Expr& new_range) {
  return Halide::clamp(stages.amplified(x, range / new_range), -kMostFixedLogit, kMostFixedLogit);
}

inline Expr banded(const Expr& logit, const Expr& distance, const Expr& window) {
  return Halide::select(size_of(distance) <= window, logit, kNoFixedLogit);
}

inline Expr fraction_of(const Expr& part, const Expr& range) {
  return multiplier(part / Halide::max(range, 1e-37F));
}

// A negative range for b subtracts it.
struct Add : RowWise {
  Func range;
  Func values;

  Add(const Func& a, const Func& a_range, const Func& b, const Expr& b_range) {
    range = define("range", {row}, a_range(row) + Halide::abs(b_range));
    for_each_row = {range};
    const Expr of_a = once_a_row("a_fraction", fraction_of(a_range(row), value(range)));
    const Expr of_b = once_a_row("b_fraction", fraction_of(b_range, value(range)));
    values = define("values", {column, row}, times(value(a), of_a) + times(value(b), of_b));
    matrices = {values};
  }
};

}  // namespace extattn::algorithm::fixed
