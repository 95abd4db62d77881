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
  return x << Halide::cast<uint32_t>(bits);
}

inline Expr shifted_down(const Expr& x, const Expr& bits) {
  return x >> Halide::cast<uint32_t>(Halide::min(bits, 31));
}

inline Expr size_of(const Expr& x) { return Halide::cast<int32_t>(Halide::abs(x)); }

// How far up a positive x can be shifted.
inline Expr headroom(const Expr& x) { return Halide::count_leading_zeros(x) - 1; }

// A float from -1 to 1, for `times`.
inline Expr multiplier(const Expr& fraction) {
  constexpr float largest = 2147483520.0F;
  return Halide::cast<int32_t>(
      Halide::clamp(fraction * 2147483648.0F, Expr(-largest), Expr(largest)));
}

// x * gain, for a float that is not negative and the same across a vector. Where that would pass
// 2^30, the result is somewhere past 2^29.
inline Expr amplified(const Expr& x, const Expr& gain) {
  const Expr bits = Halide::reinterpret<int32_t>(gain);
  const Expr shift = Halide::clamp((bits >> 23) - 126, 0, 30);
  const Expr limit = shifted_down(INT32_MAX, shift);
  return times(shifted_up(Halide::max(Halide::min(x, limit), -limit), shift),
               multiplier(Halide::reinterpret<float>(bits - (shift << 23))));
}

// x counts steps of 2^-31, and the result steps of 2^-bits. The constant term comes first.
inline Expr polynomial(const Expr& x, const std::vector<double>& coefficients, int bits) {
  Expr value = constant(coefficients.back(), bits);
  for (std::size_t i = coefficients.size() - 1; i-- > 0;)
    value = times(value, x) + constant(coefficients[i], bits);
  return value;
}

// e^x for a logit that is at most zero. It is off by less than a step.
inline Expr exponential(const Expr& x) {
  const Expr power = times(Halide::max(x, -16 * kOne) * 2, constant(std::numbers::log2e / 2, 31));
  // NOLINTNEXTLINE(modernize-use-std-numbers): fitted, so close to ln 2 but not equal.
  const std::vector<double> power_of_two{1.00000259, 0.69300389, 0.24144263, 0.05201153,
                                         0.01353419};
  const Expr mantissa = polynomial((power & (kOne - 1)) << (31 - kFractionBits), power_of_two, 29);
  return (shifted_down(mantissa, 28 - kFractionBits - (power >> kFractionBits)) + 1) >> 1;
}

// The natural log of a positive sum of exps, as a logit. It is off by less than two steps.
inline Expr logarithm(const Expr& x) {
  const Expr past_one = (shifted_up(x, headroom(x)) & 0x3FFFFFFF) * 2;
  const Expr of_mantissa = polynomial(
      past_one, {0.00000867, 0.99929989, -0.49074450, 0.28670899, -0.13322153, 0.03110433}, 26);
  const Expr of_exponent = (30 - kFractionBits - headroom(x)) * constant(std::numbers::ln2, 26);
  return Halide::rounding_shift_right(of_mantissa + of_exponent, 26 - kFractionBits);
}

// 2^60 / x for x from 2^30 up, by Newton's method. Relative error 2e-5.
inline Expr reciprocal(const Expr& x) {
  Expr estimate = polynomial(x, {24.0 / 17, -16.0 / 17}, 30);
  for (int step = 0; step < 2; ++step)
    estimate += times(estimate, (1 << 29) - times(x, estimate)) * 4;
  return estimate;
}

}  // namespace extattn::algorithm::fixed
