// What a call may ask for beyond dense, tokens-first arrays in the CPU's memory.
#pragma once

#include "runtime/common/error.h"

namespace extattn::runtime {

// The name of one that it brings, or null.
inline const char* first_option_of(const extattn_call& call) {
  if (call.mask != nullptr) return "mask";
  if (call.channels_first != 0) return "channels_first";
  if (call.x_strides != nullptr) return "x_strides";
  if (call.active_slots != nullptr) return "active_slots";
  if (call.used_slots != nullptr) return "used_slots";
  return call.attention != nullptr ? "attention" : nullptr;
}

inline const char* first_training_option_of(const extattn_call& call) {
  if (call.gradients != nullptr) return "gradients";
  if (call.high_pass != nullptr) return "high_pass";
  if (call.dropout != 0) return "dropout";
  return call.column_logsumexp != nullptr ? "column_logsumexp" : nullptr;
}

[[nodiscard]] inline Status check_on_host(const extattn_call& call) {
  if (call.on_device == 0) return EXTATTN_OK;
  return fail(EXTATTN_INVALID_ARGUMENT, "arrays on a device need the target \"cuda\"");
}

}  // namespace extattn::runtime
