// What an attention operator sees of a call: one sample.
#pragma once

#include "runtime/common/destination.h"
#include "runtime/cpu/token_array.h"

namespace extattn::runtime {

// Tokens that are not live, among those of a Sample. Only External Attention is given any.
struct Holes {
  const std::uint8_t* mask = nullptr;     // null: there are none
  const std::uint32_t* places = nullptr;  // of the live tokens
  size_t count = 0;
};

// What all the samples of a call have in common.
struct CallTraits {
  bool may_borrow_y = false;  // it is tokens-first f32, and no residual
  bool stages = false;        // x or y is not rows of floats
};

struct Sample {
  TokenArray x;
  TokenArray y;
  size_t tokens = 0;
  const float* residual = nullptr;  // laid out as y, and may be y
  size_t active_slots = 0;          // 0: the gate's choice, or all
  float* attention = nullptr;
  std::int64_t* used_slots = nullptr;
  float* column_logsumexp = nullptr;
  Holes holes;
  float dropout = 0;
  std::uint64_t seed = 0;
  // Token i is the batch's first_place + moved_from[i], or if that is null first_place + i.
  size_t first_place = 0;
  const std::uint32_t* moved_from = nullptr;

  void read_options(const extattn_call& call, size_t index) {
    dropout = call.dropout;
    seed = call.seed;
    first_place = index * call.tokens;
    if (call.active_slots != nullptr) active_slots = static_cast<size_t>(call.active_slots[index]);
    if (call.used_slots != nullptr) used_slots = call.used_slots + index;
  }

  [[nodiscard]] size_t live_tokens() const { return tokens - holes.count; }
  [[nodiscard]] bool is_live(size_t token) const {
    return holes.mask == nullptr || holes.mask[token] != 0;
  }
  [[nodiscard]] Destination destination() const { return {y.rows(), residual}; }
};

}  // namespace extattn::runtime
