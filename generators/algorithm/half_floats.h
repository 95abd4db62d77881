// Between f32 and the bits of an array in bf16 or fp16. Both round to the nearest, and ties to
// even.
#pragma once

#include <cstdint>

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

inline Expr widened_half(const Expr& bits, const Expr& is_bfloat) {
  return Halide::select(is_bfloat, Halide::reinterpret<float>(Halide::cast<uint32_t>(bits) << 16),
                        Halide::cast<float>(Halide::reinterpret(Halide::Float(16), bits)));
}

inline Expr rounded_to_half(const Expr& x, const Expr& is_bfloat) {
  const Expr bits = Halide::reinterpret<uint32_t>(x);
  // Rounding could carry a NaN into zero.
  const Expr rounded = Halide::select((bits & INT32_MAX) > 0x7F800000, Expr(0x7FC00000U),
                                      bits + 0x7FFF + ((bits >> 16) & 1));
  return Halide::select(is_bfloat, Halide::cast<uint16_t>(rounded >> 16),
                        Halide::reinterpret<uint16_t>(Halide::cast(Halide::Float(16), x)));
}

}  // namespace extattn::algorithm
