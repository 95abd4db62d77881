// What weights and a call must satisfy before anything is written.
#pragma once

#include "runtime/common/form.h"

namespace extattn::runtime {

inline constexpr size_t kMaxBytes = PTRDIFF_MAX;

[[nodiscard]] Status check_weights(const Form& form, const extattn_weights& weights);

// Reads no array, and needs no pointer but those to options.
[[nodiscard]] Status check_options(const Form& form, bool weights_per_call,
                                   const extattn_call& call);

// Pointers, alignment, overlap, and the values of active_slots where the CPU can read them.
[[nodiscard]] Status check_arrays(const Form& form, const extattn_call& call,
                                  size_t workspace_bytes);

[[nodiscard]] Status fail_too_large(const extattn_call& call);

}  // namespace extattn::runtime
