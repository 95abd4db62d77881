// Elementary functions as short minimax polynomials. All of them vectorise.
#pragma once

#include <bit>
#include <cstdint>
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

// 2^x on [-125, 125]. Relative error 1e-7.
inline Expr power_of_two(const Expr& x) {
  // Adding 1.5 * 2^23 rounds x, and leaves that integer in the low bits.
  constexpr float rounder = 12582912.0F;
  const Expr shifted = x + rounder;
  const Expr whole =
      Halide::cast<float>(Halide::reinterpret<int32_t>(shifted) - std::bit_cast<int32_t>(rounder));
  // NOLINTBEGIN(modernize-use-std-numbers): fitted, so close to ln 2 but not equal.
  const Expr mantissa = polynomial(x - whole, {1.00000007F, 0.693146967F, 0.240221197F,
                                               0.0555071328F, 0.0096755415F, 0.0013276472F});
  // NOLINTEND(modernize-use-std-numbers)
  return Halide::reinterpret<float>(Halide::reinterpret<uint32_t>(mantissa) +
                                    (Halide::reinterpret<uint32_t>(shifted) << 23));
}

// The exact (erf) GELU, as relu(x) - |x| * P(Z > |x|). Absolute error 4e-7, and relative
// error 2e-5 down to x = -6, below which the value stays at -6e-9.
inline Expr gelu(const Expr& x) {
  const Expr size = Halide::min(Halide::abs(x), 6.0F);
  const Expr log2_tail =
      polynomial(size, {-0.999996803F, -1.15121751F, -0.458592062F, -0.0537918871F, 0.00840949227F,
                        -0.000902442357F, 5.77638523e-05F, -1.63427112e-06F});
  return Halide::max(x, 0.0F) - (size * power_of_two(log2_tail));
}

}  // namespace extattn::algorithm
