// Arithmetic for vectors that hold no floats. Every value is a 32-bit integer.
//
// A logit or an exp counts steps of 2^-16. Any other matrix has a float for each row, its range,
// and stands for  range * value / 2^30.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm::fixed {

inline constexpr int kFractionBits = 16;
inline constexpr int kOne = 1 << kFractionBits;

// `x` in steps of 2^-bits.
inline Expr constant(double x, int bits) {
  return static_cast<int32_t>(std::llround(std::ldexp(x, bits)));
}

// a * b / 2^31, rounded.
inline Expr times(const Expr& a, const Expr& b) {
  return Halide::rounding_mul_shift_right(a, b, 31);
}

inline Expr shifted_up(const Expr& x, const Expr& bits) {
  return x << Halide::cast(bits.type().with_code(Halide::Type::UInt), bits);
}

inline Expr shifted_down(const Expr& x, const Expr& bits) {
  return x >> Halide::cast(bits.type().with_code(Halide::Type::UInt), Halide::min(bits, 31));
}

inline Expr size_of(const Expr& x) { return Halide::cast(x.type(), Halide::abs(x)); }

// How far up a positive x can be shifted.
inline Expr headroom(const Expr& x) { return Halide::count_leading_zeros(x) - 1; }

// A float from -1 to 1, for `times`.
inline Expr multiplier(const Expr& fraction) {
  const Expr bits = Halide::reinterpret<int32_t>(fraction);
  const Expr below_one = Halide::min(bits & INT32_MAX, 0x3F7FFFFF);
  const Expr size = shifted_down(((below_one & 0x7FFFFF) | 0x800000) << 7, 126 - (below_one >> 23));
  return Halide::select(bits < 0, -size, size);
}

// x counts steps of 2^-31, and the result steps of 2^-bits. The constant term comes first.
inline Expr polynomial(const Expr& x, const std::vector<double>& coefficients, int bits) {
  Expr value = constant(coefficients.back(), bits);
  for (std::size_t i = coefficients.size() - 1; i-- > 0;)
    value = times(value, x) + constant(coefficients[i], bits);
  return value;
}

// e^x for a logit, as  mantissa * 2^(exponent - 29).  It is exact at whole powers of two, so it has
// no jumps, and is otherwise off by about 1e-4 of itself.
struct Exponential {
  Expr exponent;
  Expr mantissa;

  explicit Exponential(const Expr& x) {
    const Expr power = x + times(x, constant(std::numbers::log2e - 1, 31));
    exponent = power >> kFractionBits;
    mantissa = polynomial((power & (kOne - 1)) << (31 - kFractionBits),
                          {1, 0.69542436, 0.22630768, 0.07826796}, 29);
  }
};

// For a logit that is at most zero.
inline Expr exponential(const Expr& x) {
  const auto [exponent, mantissa] = Exponential(Halide::max(x, -13 * kOne));
  return ((mantissa >> Halide::cast<uint32_t>(28 - kFractionBits - exponent)) + 1) >> 1;
}

// It is zero below -55, as on other targets.
inline Expr exponential_as_float(const Expr& x) {
  const auto [exponent, mantissa] = Exponential(Halide::clamp(x, -55 * kOne, 80 * kOne));
  return Halide::reinterpret<float>(
      Halide::select(x < -55 * kOne, 0, ((exponent + 126) << 23) + (mantissa >> 6)));
}

// The natural log of a positive sum of exps, as a logit. It is off by less than two steps.
inline Expr logarithm(const Expr& x) {
  const Expr past_one = (shifted_up(x, headroom(x)) & 0x3FFFFFFF) * 2;
  const Expr of_mantissa = polynomial(
      past_one, {0.00000867, 0.99929989, -0.49074450, 0.28670899, -0.13322153, 0.03110433}, 26);
  const Expr of_exponent = (30 - kFractionBits - headroom(x)) * constant(std::numbers::ln2, 26);
  return Halide::rounding_shift_right(of_mantissa + of_exponent, 26 - kFractionBits);
}

// 2^60 / x for x from 2^30 up, by Newton's method. Relative error 2e-5 after two steps.
inline Expr reciprocal(const Expr& x, int steps = 2) {
  Expr estimate = polynomial(x, {24.0 / 17, -16.0 / 17}, 30);
  for (int step = 0; step < steps; ++step)
    estimate += times(estimate, (1 << 29) - times(x, estimate)) * 4;
  return estimate;
}

}  // namespace extattn::algorithm::fixed
