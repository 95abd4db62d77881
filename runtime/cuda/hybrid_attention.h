#pragma once

#include "runtime/common/arrays.h"
#include "runtime/common/memory.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {

// The hybrid block, or self-attention alone. Without a queue it only takes its scratch.
void run_hybrid(const Device& device, const Form& form, const extattn_call& call,
                const float* residual, Arena& arena, Queue* queue);

}  // namespace extattn::runtime::gpu
