// What an attention operator sees of a call: one sample.
#pragma once

#include "runtime/common/destination.h"
#include "runtime/cpu/blocks.h"

namespace extattn::runtime {

// Tokens that are not live, among those of a Sample. Only External Attention is given any.
struct Holes {
  const std::uint8_t* mask = nullptr;     // null: there are none
  const std::uint32_t* places = nullptr;  // of the live tokens
  size_t count = 0;
};

// What all the samples of a call have in common.
struct CallTraits {
  bool may_borrow_y = false;  // it is tokens-first, and no residual
};

struct Sample {
  Tokens<const float> x;
  Tokens<float> y;
  size_t tokens = 0;
  const float* residual = nullptr;  // laid out as y, and may be y
  size_t active_slots = 0;          // 0: the gate's choice, or all
  float* attention = nullptr;
  std::int64_t* used_slots = nullptr;
  Holes holes;

  void limit_slots(const extattn_call& call, size_t index) {
    if (call.active_slots != nullptr) active_slots = static_cast<size_t>(call.active_slots[index]);
    if (call.used_slots != nullptr) used_slots = call.used_slots + index;
  }

  [[nodiscard]] size_t live_tokens() const { return tokens - holes.count; }
  [[nodiscard]] bool is_live(size_t token) const {
    return holes.mask == nullptr || holes.mask[token] != 0;
  }
  [[nodiscard]] Destination destination() const { return {y.rows, residual}; }
};

}  // namespace extattn::runtime
