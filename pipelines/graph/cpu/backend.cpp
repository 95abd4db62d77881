#include "pipelines/graph/backend.h"

#include "pipelines/error.h"
#include "pipelines/graph/cpu/class_token_attention.h"
#include "pipelines/graph/cpu/kernels.h"
#include "runtime/api/hardware.h"
#include "runtime/common/view.h"

namespace extattn::model {
namespace {

using runtime::call_kernel;
using runtime::Rows;
using runtime::view;

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const runtime::Cpu& cpu)
      : Backend({.lanes = cpu.target->lanes, .most_images = 4, .precision = cpu.precision}),
        cpu_(cpu) {}

  [[nodiscard]] bool adds_residual(const runtime::Form& /*form*/) const override { return true; }

  [[nodiscard]] bool takes_producer(const op::Filters& filters) const override {
    return filters.is_pointwise() || cpu::suits_depthwise(filters);
  }

  std::unique_ptr<Kernel> convolution(const LoadedConvolution& layer) override {
    if (layer.filters.is_pointwise()) return cpu::make_pointwise(cpu_, layer);
    if (cpu::suits_depthwise(layer.filters)) return cpu::make_depthwise(cpu_, layer);
    if (cpu::suits_winograd(cpu_, layer)) return cpu::make_winograd(cpu_, layer);
    return cpu::make_direct(cpu_, layer);
  }

  std::unique_ptr<runtime::Engine> attention(const runtime::Form& form,
                                             const extattn_weights& weights,
                                             bool wants_one_token) override {
    if (wants_one_token && !form.external)
      return std::make_unique<ClassTokenAttention>(cpu_, form, weights);
    std::unique_ptr<runtime::Engine> engine;
    check(runtime::make_engine({cpu_}, form, &weights, engine));
    return engine;
  }

  void layer_norm(Rows<const float> x, const float* gain, const float* bias, float eps,
                  Rows<float> y, Extent extent) const override {
    const auto [rows, channels] = extent;
    cpu_.target->layer_norm(view(x, channels, rows), view(gain, channels), view(bias, channels),
                            eps, view(y, channels, rows));
  }

  void blend(Rows<const float> x, const KeptTaps& taps, const runtime::Destination& to,
             Extent extent) const override {
    call_kernel(cpu_.target->blend_rows, extent.rows, extent.channels, x.data, x.stride,
                taps.taps(), taps.sources.data, to.y.stride, taps.shares.data, to.residual,
                to.residual != nullptr, to.activation, to.y.data);
  }

  void max(Rows<const float> x, const KeptTaps& taps, Rows<float> y, Extent extent) const override {
    call_kernel(cpu_.target->max_rows, extent.rows, extent.channels, x.data, x.stride, taps.taps(),
                taps.sources.data, y.stride, y.data);
  }

  void mean(Rows<const float> x, float* y, Extent extent) const override {
    cpu_.target->mean_pool(view(x, extent.channels, extent.rows), view(y, extent.channels));
  }

  void excite(Rows<const float> x, const float* gate, Rows<float> y, Extent extent) const override {
    call_kernel(cpu_.target->excite, extent.rows, extent.channels, x.data, x.stride, gate, y.data);
  }

 private:
  runtime::Cpu cpu_;
};

}  // namespace

std::unique_ptr<Backend> Backend::make(const runtime::Hardware& hardware) {
  if (hardware.gpu != nullptr) return make_gpu_backend(*hardware.gpu);
  return std::make_unique<CpuBackend>(hardware.cpu);
}

}  // namespace extattn::model
