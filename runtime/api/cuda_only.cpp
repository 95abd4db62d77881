// The engine of a generated operator for the GPU.
#include "runtime/common/engine.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime {

extern "C" const gpu::GpuTarget extattn_gpu_target;

Status make_engine(const extattn_options& options, const Form& form, const extattn_weights* weights,
                   std::unique_ptr<Engine>& engine) {
  gpu::Device* device = nullptr;
  EXTATTN_TRY(extattn_gpu_target.find_device(options.device, device));
  EXTATTN_TRY(device->activate());
  return gpu::make_engine(*device, form, weights, engine);
}

}  // namespace extattn::runtime
