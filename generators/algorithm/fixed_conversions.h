// Into and out of fixed point, and from one range to another. Floats are handled as their bits.
#pragma once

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
inline constexpr float kFine = 1 << kSpareBits;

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

inline Expr quantised(Halide::Type type, const Expr& x, const Expr& range, const Expr& inverse_step,
                      const Expr& zero) {
  return Halide::saturating_cast(
      type, rounded(amplified(x, range * inverse_step * (kFine / kFullScale))) + zero);
}

// It saturates at half the new range. With a range of 2^14 the result is a logit.
inline Expr rescaled(const Expr& x, const Expr& range, const Expr& new_range) {
  return Halide::clamp(amplified(x, range / new_range), -kMostFixedLogit, kMostFixedLogit);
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
    values = define("values", {column, row},
                    times(value(a), fraction_of(a_range(row), value(range))) +
                        times(value(b), fraction_of(b_range, value(range))));
    for_each_row = {range};
    matrices = {values};
  }
};

}  // namespace extattn::algorithm::fixed
