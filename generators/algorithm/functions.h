// Elementary functions as short minimax polynomials. All of them vectorise.
#pragma once

#include <cstdint>
#include <numbers>
#include <vector>

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// The constant term comes first.
inline Expr polynomial(const Expr& x, const std::vector<float>& coefficients) {
  Expr value = coefficients.back();
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) value = (value * x) + coefficients[i];
  return value;
}

// e^x on [-1, 1], which needs no range reduction. Relative error 2e-7.
inline Expr exp_of_unit(const Expr& x) {
  return polynomial(x, {0.999999881F, 1.00000105F, 0.500004857F, 0.166658251F, 0.0416390676F,
                        0.00834869494F, 0.00143653749F, 0.000192971276F});
}

// The same for weights that will keep only 8 bits. Relative error 5e-4.
inline Expr coarse_exp_of_unit(const Expr& x) {
  return polynomial(x, {0.999627895F, 0.997938729F, 0.502898651F, 0.176486232F, 0.0399629142F});
}

// One operation as written. Fast maths would otherwise fold it, or assume that it meets no NaN.
inline Expr exactly(Halide::Internal::Call::IntrinsicOp operation, Halide::Type type, const Expr& a,
                    const Expr& b) {
  using Halide::Internal::Call;
  return Call::make(type, operation, {a, b}, Call::PureIntrinsic);
}

// 2^x = 2^fraction * power, for x on [-125, 125]. `about_x` need only be near x, so a product in
// either is used once and joins the addition that follows it.
struct SplitExponent {
  Expr fraction;  // on [-0.5, 0.5]
  Expr power;

  SplitExponent(const Expr& x, const Expr& about_x) {
    // Adding 1.5 * 2^23 rounds x, and leaves that integer in the low bits, here with a float's
    // bias.
    constexpr float rounder = 12582912.0F + 127;
    const Expr shifted = about_x + rounder;
    fraction = x - exactly(Halide::Internal::Call::strict_sub, x.type(), shifted, rounder);
    power = Halide::reinterpret<float>(Halide::reinterpret<uint32_t>(shifted) << 23);
  }
};

// Relative error 1e-7, or if it is coarse 8e-5. A NaN stays one.
inline Expr power_of_two(const Expr& x, const Expr& about_x, bool is_coarse = false) {
  const auto [fraction, power] = SplitExponent(x, about_x);
  // NOLINTBEGIN(modernize-use-std-numbers): fitted, so close to ln 2 but not equal.
  const Expr mantissa =
      is_coarse ? polynomial(fraction, {0.999928074F, 0.693260986F, 0.242611122F, 0.0551716669F})
                : polynomial(fraction, {1.00000007F, 0.693146967F, 0.240221197F, 0.0555071328F,
                                        0.0096755415F, 0.0013276472F});
  // NOLINTEND(modernize-use-std-numbers)
  return mantissa * power;
}

// e^x for x up to 80, however far below zero. A target with an instruction for it gives its own.
using Exponential = Expr (*)(const Expr& x);

// It is zero below -55, which no sum can see, and which keeps products clear of slow denormals.
template <bool IsCoarse = false>
Expr exponential_by_polynomial(const Expr& x) {
  constexpr float log2e = std::numbers::log2e_v<float>;
  return Halide::select(exactly(Halide::Internal::Call::strict_lt, Halide::Bool(), x, -55.0F), 0.0F,
                        power_of_two(x * log2e, x * (log2e + 1e-6F), IsCoarse));
}

// The natural log of a normal, positive x. Absolute error 1e-7 before the last rounding. Unlike
// Halide's, it keeps a NaN.
inline Expr logarithm(const Expr& x) {
  constexpr int root_of_half = 0x3F3504F3;
  const Expr exponent = (Halide::reinterpret<int32_t>(x) - root_of_half) >> 23;
  const Expr near_one = x * Halide::reinterpret<float>((127 - exponent) << 23);
  const Expr ratio = (near_one - 1) / (near_one + 1);
  return (exponent * std::numbers::ln2_v<float>)+(
      ratio * polynomial(ratio * ratio, {2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7}));
}

// The exact (erf) GELU, as relu(x) - |x| * P(Z > |x|). Absolute error 4e-7, and relative
// error 2e-5 down to x = -6, below which the value stays at -6e-9.
inline Expr gelu(const Expr& x) {
  const Expr size = Halide::min(Halide::abs(x), 6.0F);
  const Expr log2_tail =
      polynomial(size, {-0.999996803F, -1.15121751F, -0.458592062F, -0.0537918871F, 0.00840949227F,
                        -0.000902442357F, 5.77638523e-05F, -1.63427112e-06F});
  return Halide::max(x, 0.0F) - (size * power_of_two(log2_tail, log2_tail));
}

// The same in half the steps, for 8-bit arithmetic. Absolute error 2.2e-4.
inline Expr coarse_gelu(const Expr& x) {
  const Expr size = Halide::min(Halide::abs(x), 4.0F);
  const Expr tail = polynomial(size, {0.5F, -0.38954749F, -0.0439827608F, 0.140451768F,
                                      -0.0576463759F, 0.00992240297F, -0.000642106308F});
  return Halide::max(x, 0.0F) - (size * tail);
}

inline Expr hard_sigmoid(const Expr& x) {
  return Halide::clamp((x * (1.0F / 6)) + 0.5F, 0.0F, 1.0F);
}

// x * sigmoid(x). It divides anyway, so 2^fraction is a ratio too, with a relative error of 5e-7.
inline Expr silu(const Expr& x) {
  const Expr exponent = Halide::clamp(x * -std::numbers::log2e_v<float>, -64.0F, 64.0F);
  const auto [fraction, power] = SplitExponent(exponent, exponent);
  const Expr even = (fraction * fraction) + 25.0391132F;
  const Expr odd = fraction * 8.67784107F;
  return x * (even - odd) / ((even - odd) + ((even + odd) * power));
}

}  // namespace extattn::algorithm
