#pragma once

#include "runtime/common/error.h"

namespace extattn::runtime::fixed {

// Refuses another target or precision.
[[nodiscard]] Status check_options(const extattn_options& options);

}  // namespace extattn::runtime::fixed
