#pragma once

#include "pipelines/graph/backend.h"
#include "runtime/common/view.h"
#include "runtime/cpu/dispatch.h"

namespace extattn::model {

// The layers that are no product, by a target's kernels in f32.
class HostBackend : public Backend {
 public:
  HostBackend(const runtime::Cpu& cpu, std::size_t most_images)
      : Backend(
            {.lanes = cpu.target->lanes, .most_images = most_images, .precision = cpu.precision}),
        cpu_(cpu) {}

  [[nodiscard]] const runtime::Cpu& cpu() const { return cpu_; }

  void layer_norm(runtime::Rows<const float> x, const float* gain, const float* bias, float eps,
                  runtime::Rows<float> y, Extent extent) const override {
    const auto [rows, channels] = extent;
    cpu_.target->layer_norm(runtime::view(x, channels, rows), runtime::view(gain, channels),
                            runtime::view(bias, channels), eps, runtime::view(y, channels, rows));
  }

  void blend(runtime::Rows<const float> x, const KeptTaps& taps, const runtime::Destination& to,
             Extent extent) const override {
    runtime::call_kernel(cpu_.target->blend_rows, extent.rows, extent.channels, x.data, x.stride,
                         taps.taps(), taps.sources.data, to.y.stride, taps.shares.data, to.residual,
                         to.residual != nullptr, to.activation, to.y.data);
  }

  void max(runtime::Rows<const float> x, const KeptTaps& taps, runtime::Rows<float> y,
           Extent extent) const override {
    runtime::call_kernel(cpu_.target->max_rows, extent.rows, extent.channels, x.data, x.stride,
                         taps.taps(), taps.sources.data, y.stride, y.data);
  }

  void mean(runtime::Rows<const float> x, float* y, Extent extent) const override {
    cpu_.target->mean_pool(runtime::view(x, extent.channels, extent.rows),
                           runtime::view(y, extent.channels));
  }

  void excite(runtime::Rows<const float> x, const float* gate, runtime::Rows<float> y,
              Extent extent) const override {
    runtime::call_kernel(cpu_.target->excite, extent.rows, extent.channels, x.data, x.stride, gate,
                         y.data);
  }

 private:
  runtime::Cpu cpu_;
};

}  // namespace extattn::model
