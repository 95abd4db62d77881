#pragma once

#include "runtime/common/destination.h"
#include "runtime/cuda/tiles.h"
#include "runtime/cuda/views.h"

namespace extattn::runtime::gpu {

// A linear layer whose weights, [outputs, inputs], and optional bias are on the GPU.
struct Linear {
  const float* weights;
  const float* bias;
  size_t outputs;
  size_t inputs;

  // The addend is a second residual.
  void run(Queue& queue, Rows<const float> x, const Destination& to, size_t rows,
           const float* addend = nullptr) const {
    call(queue, &LayerKernels::linear, to, rows, addend, view(x, inputs, rows));
  }

  // `sources` are the kernel's arguments that describe the input.
  template <typename Kernel, typename... Sources>
  void call(Queue& queue, Kernel LayerKernels::* kernel, const Destination& to, size_t rows,
            const float* addend, Sources&&... sources) const {
    const auto like_y = [&](const float* data) {
      return strided(data, Axis{rows, to.y.stride}, Axis{outputs, 1});
    };
    const Device& device = *queue.device;
    (choose_tile(device, device.kernels().layer_tiles, {rows, outputs, inputs, 1, 1}).*kernel)(
        &queue, view(Rows<const float>{weights, inputs}, inputs, outputs), bias != nullptr,
        view(bias, outputs), addend != nullptr, like_y(addend), to.residual != nullptr,
        like_y(to.residual), static_cast<int>(to.activation), sources..., like_y(to.y.data));
  }
};

}  // namespace extattn::runtime::gpu
