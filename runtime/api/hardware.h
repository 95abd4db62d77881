// Turns a target's name into what will run.
#pragma once

#include "runtime/common/engine.h"
#include "runtime/cpu/dispatch.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime {

struct Hardware {
  Cpu cpu;  // with a GPU, the fastest target: it prepares images
  gpu::Device* gpu = nullptr;

  [[nodiscard]] const char* name() const;
};

// By the options' target, device and precision.
[[nodiscard]] Status choose_hardware(const extattn_options& options, Hardware& hardware);

}  // namespace extattn::runtime
