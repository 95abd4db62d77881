#include "pipelines/graph/backend.h"

#include "pipelines/error.h"
#include "pipelines/graph/cpu/class_token_attention.h"
#include "pipelines/graph/cpu/host_backend.h"
#include "pipelines/graph/cpu/kernels.h"
#include "runtime/api/hardware.h"

namespace extattn::model {
namespace {

// A batch shares its loads of the weights, but its tensors need more of the cache.
constexpr std::size_t kMostImages = 4;

class CpuBackend final : public HostBackend {
 public:
  explicit CpuBackend(const runtime::Cpu& cpu) : HostBackend(cpu, kMostImages) {}

  [[nodiscard]] bool adds_residual(const runtime::Form& /*form*/) const override { return true; }

  [[nodiscard]] bool takes_producer(const op::Filters& filters) const override {
    return filters.is_pointwise() || cpu::suits_depthwise(filters);
  }

  std::unique_ptr<Kernel> convolution(const LoadedConvolution& layer) override {
    if (layer.filters.is_pointwise()) return cpu::make_pointwise(cpu(), layer);
    if (cpu::suits_depthwise(layer.filters)) return cpu::make_depthwise(cpu(), layer);
    if (cpu::suits_winograd(cpu(), layer)) return cpu::make_winograd(cpu(), layer);
    return cpu::make_direct(cpu(), layer);
  }

  std::unique_ptr<runtime::Engine> attention(const runtime::Form& form,
                                             const extattn_weights& weights,
                                             bool wants_one_token) override {
    if (wants_one_token && !form.external)
      return std::make_unique<ClassTokenAttention>(cpu(), form, weights);
    std::unique_ptr<runtime::Engine> engine;
    check(runtime::make_engine({cpu()}, form, &weights, engine));
    return engine;
  }
};

}  // namespace

std::unique_ptr<Backend> Backend::make(const runtime::Hardware& hardware) {
  if (hardware.gpu != nullptr) return make_gpu_backend(*hardware.gpu);
  return std::make_unique<CpuBackend>(hardware.cpu);
}

}  // namespace extattn::model
