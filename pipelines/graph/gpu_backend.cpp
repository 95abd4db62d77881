#include <cstdint>
#include <deque>
#include <mutex>
#include <tuple>

#include "pipelines/error.h"
#include "pipelines/graph/backend.h"
#include "runtime/cuda/linear.h"

namespace extattn::model {
namespace {

using runtime::Destination;
using runtime::Rows;
using runtime::view;
using std::size_t;

std::int32_t as_int(size_t size) { return static_cast<std::int32_t>(size); }

template <typename T>
runtime::View<2> view(Rows<T> rows, Extent extent) {
  return view(rows, extent.channels, extent.rows);
}

runtime::View<2> residual_of(const Destination& to, Extent extent) {
  return view(Rows<const float>{to.residual, to.y.stride}, extent);
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(runtime::gpu::Device& device)
      : Backend({.lanes = 1, .most_images = 16, .precision = EXTATTN_F32, .is_device = true}),
        queue_{&device},
        memory_(device) {}

  // Only self-attention ends in a linear layer, which can add one.
  [[nodiscard]] bool adds_residual(const runtime::Form& form) const override {
    return form.self.has_value();
  }

  std::unique_ptr<Kernel> convolution(const LoadedConvolution& layer) override {
    const op::Filters& filters = layer.filters;
    const runtime::gpu::Linear linear{keep(layer.filters.weights), keep(layer.filters.bias),
                                      filters.shape.out_channels, filters.depth()};
    return make_kernel([this, filters, linear](const Call& call) {
      convolve(filters, linear, call.x, call.to(filters.activation), call.rows);
    });
  }

  std::unique_ptr<runtime::Engine> attention(const runtime::Form& form,
                                             const extattn_weights& weights,
                                             bool /*wants_one_token*/) override {
    std::unique_ptr<runtime::Engine> engine;
    check(runtime::gpu::make_engine(*queue_.device, form, &weights, engine));
    return engine;
  }

  void layer_norm(Rows<const float> x, const float* gain, const float* bias, float eps,
                  Rows<float> y, Extent extent) const override {
    kernels().layer_norm(&queue_, view(x, extent), view(gain, extent.channels),
                         view(bias, extent.channels), eps, view(y, extent));
  }

  void blend(Rows<const float> x, const KeptTaps& taps, const Destination& to,
             Extent extent) const override {
    kernels().blend_rows(&queue_, view(x, extent), view(taps.sources, taps.taps(), extent.rows),
                         view(taps.shares, taps.taps(), extent.rows), to.residual != nullptr,
                         residual_of(to, extent), static_cast<int>(to.activation),
                         view(to.y, extent));
  }

  void max(Rows<const float> x, const KeptTaps& taps, Rows<float> y, Extent extent) const override {
    kernels().max_rows(&queue_, view(x, extent), view(taps.sources, taps.taps(), extent.rows),
                       view(y, extent));
  }

  void mean(Rows<const float> x, float* y, Extent extent) const override {
    kernels().mean_pool(&queue_, view(x, extent), view(y, extent.channels));
  }

  void excite(Rows<const float> x, const float* gate, Rows<float> y, Extent extent) const override {
    kernels().excite(&queue_, view(x, extent), view(gate, extent.channels), view(y, extent));
  }

  // Passes take turns, since they share the memory on the GPU.
  void run(std::span<const float> input, size_t bytes, Workspace& /*workspace*/,
           const Pass& pass) const override {
    const std::scoped_lock lock(mutex_);
    // Every network has weights, and a reset of the GPU takes them all.
    check(kept_.front().check());
    const auto lay_out = [&](runtime::Arena& arena) {
      return std::tuple{arena.take(1, input.size()).data, arena.take<std::byte>(1, bytes).data};
    };
    runtime::Arena measured;
    lay_out(measured);
    if (memory_.data() == nullptr || measured.bytes() > memory_bytes_) {
      check(memory_.assign(measured.bytes()));
      memory_bytes_ = measured.bytes();
    }
    runtime::Arena arena(memory_.data());
    const auto [own_input, memory] = lay_out(arena);
    queue_.status = queue_.device->copy(own_input, input.data(), input.size_bytes(), nullptr);
    pass(own_input, memory);
  }

  void copy_out(const float* from, std::span<float> to) const override {
    check(queue_.status);
    check(queue_.device->copy(to.data(), from, to.size_bytes(), nullptr));
  }

 private:
  [[nodiscard]] const runtime::gpu::Kernels& kernels() const { return queue_.device->kernels(); }

  const void* keep_bytes(std::span<const std::byte> bytes) override {
    runtime::gpu::DeviceMemory& memory = kept_.emplace_back(*queue_.device);
    check(memory.assign(bytes.size()));
    check(queue_.device->copy(memory.data(), bytes.data(), bytes.size(), nullptr));
    return memory.data();
  }

  void convolve(const op::Filters& filters, const runtime::gpu::Linear& linear, Rows<const float> x,
                const Destination& to, size_t rows) const {
    if (filters.is_pointwise()) {
      linear.run(queue_, x, to, rows);
      return;
    }
    const auto& [height, width, inputs, outputs, side, stride, padding] = filters.shape;
    auto image = view(Rows<const float>{x.data, width * inputs}, inputs, width, height);
    const std::int32_t out_width = as_int(filters.shape.out_width());
    if (filters.groups == 1) {
      linear.call(queue_, &runtime::gpu::LayerKernels::convolution, to, rows, nullptr, image,
                  as_int(side), as_int(stride), as_int(padding), out_width);
      return;
    }
    using runtime::Axis;
    kernels().grouped_convolution(
        &queue_, image,
        runtime::gpu::strided(linear.weights, Axis{side, 1}, Axis{side, side},
                              Axis{inputs / filters.groups, side * side},
                              Axis{outputs, linear.inputs}),
        view(linear.bias, outputs), as_int(stride), as_int(padding), out_width,
        static_cast<int>(to.activation), view(to.y, outputs, rows));
  }

  mutable std::mutex mutex_;
  mutable runtime::gpu::Queue queue_;
  mutable runtime::gpu::DeviceMemory memory_;
  mutable size_t memory_bytes_ = 0;
  std::deque<runtime::gpu::DeviceMemory> kept_;
};

}  // namespace

std::unique_ptr<Backend> make_gpu_backend(runtime::gpu::Device& device) {
  return std::make_unique<GpuBackend>(device);
}

}  // namespace extattn::model
