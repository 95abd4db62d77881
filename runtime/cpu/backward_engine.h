#pragma once

#include <memory>

#include "runtime/common/engine.h"
#include "runtime/cpu/dispatch.h"

namespace extattn::runtime {

// The engine of the calls that bring gradients, for External Attention alone.
[[nodiscard]] Status make_backward_engine(const Cpu& cpu, const Form& form,
                                          std::unique_ptr<Engine>& engine);

}  // namespace extattn::runtime
