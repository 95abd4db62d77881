// Dropout on the attention. A weight's fate is a hash of the seed and its place, so the backward
// pass finds it again, and neither the threads nor the target can change it.
#pragma once

#include <cstdint>

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// MurmurHash3's last step, after which each bit depends on all.
inline Expr scrambled(Expr bits) {
  bits = (bits ^ (bits >> 16)) * Expr(0x85EBCA6BU);
  bits = (bits ^ (bits >> 13)) * Expr(0xC2B2AE35U);
  return bits ^ (bits >> 16);
}

// What multiplies each weight, and its gradient.
struct Dropout {
  Func token_key;
  Expr factor;

  // `token` counts through the batch, and `slot` through all heads.
  Dropout(const Vars& token_axes, const Expr& token, const Expr& slot, const Expr& seed,
          const Expr& probability) {
    const auto word = [](const Expr& bits) { return Halide::cast<uint32_t>(bits); };
    token_key = define("token_key", token_axes,
                       scrambled(scrambled(word(token) ^ word(seed)) + word(seed >> 32)));
    const Expr bits = scrambled(value(token_key) + (word(slot) * Expr(0x9E3779B9U)));
    factor = Halide::select(bits >> 8 >= word(probability * 0x1p24F), 1 / (1 - probability), 0.0F);
  }
};

}  // namespace extattn::algorithm
