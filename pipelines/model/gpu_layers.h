// The layers of a network on a GPU, with the members of those in cpu_layers.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <extattn/extattn.hpp>
#include <mutex>
#include <span>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/model/cpu_layers.h"
#include "runtime/api/hardware.h"
#include "runtime/common/engine.h"
#include "runtime/cpu/convolution.h"
#include "runtime/cuda/linear.h"

namespace extattn::model {

class GpuLayers {
 public:
  class Linear;
  class Convolution;
  class LayerNorm;
  static constexpr bool kOnDevice = true;

  // A launch takes all of an MLP's layer.
  static constexpr std::size_t kMlpSlice = runtime::kMaxWidth;
  static constexpr std::size_t kMostRowsAtOnce = runtime::kMaxTokens;
  static std::size_t rows_at_once(std::size_t rows) { return rows; }

  explicit GpuLayers(const runtime::Hardware& hardware)
      : queue_{hardware.gpu}, scratch_(*hardware.gpu) {}

  GpuLayers& place() { return *this; }

  const float* keep(std::span<const float> values) {
    runtime::gpu::DeviceMemory& memory = kept_.emplace_back(*queue_.device);
    check(memory.assign(values.size_bytes()));
    check(queue_.device->copy(memory.data(), values.data(), values.size_bytes(), nullptr));
    return static_cast<const float*>(memory.data());
  }

  [[nodiscard]] std::unique_ptr<runtime::Engine> make_attention(const runtime::Form& form,
                                                                const extattn_weights& weights,
                                                                bool /*feeds_one_token*/) const {
    std::unique_ptr<runtime::Engine> engine;
    check(runtime::gpu::make_engine(*queue_.device, form, &weights, engine));
    return engine;
  }

  void mean_pool(runtime::Rows<const float> x, std::size_t channels, std::size_t tokens,
                 float* mean) const {
    kernels().mean_pool(&queue_, view(x, channels, tokens), runtime::view(mean, channels));
  }

  // No kernel does this, so the tokens visit the host.
  void max_pool(runtime::Rows<const float> x, std::size_t channels, std::size_t tokens,
                float* maxima) const {
    check(queue_.status);
    std::vector<float> rows(((tokens - 1) * x.stride) + channels);
    std::vector<float> result(channels);
    check(queue_.device->copy(rows.data(), x.data, rows.size() * sizeof(float), nullptr));
    CpuLayers::max_pool({rows.data(), x.stride}, channels, tokens, result.data());
    check(queue_.device->copy(maxima, result.data(), channels * sizeof(float), nullptr));
  }

  // Passes take turns, since they share the memory on the GPU.
  template <typename Pass>
  void run(std::span<const float> input, std::span<float> output, std::size_t workspace_bytes,
           Workspace& /*workspace*/, const runtime::Team& /*team*/, const Pass& pass) const {
    const std::scoped_lock lock(mutex_);
    // Every network has weights, and a reset of the GPU takes them all.
    check(kept_.front().check());
    const auto lay_out = [&](runtime::Arena& arena) {
      return std::tuple{arena.take(1, input.size()).data, arena.take(1, output.size()).data,
                        arena.take<std::byte>(1, workspace_bytes).data};
    };
    if (scratch_.data() == nullptr || output.size() > most_outputs_) {
      check(runtime::allocate_for(scratch_, lay_out));
      most_outputs_ = output.size();
    }
    runtime::Arena arena(scratch_.data());
    const auto [own_input, own_output, own_workspace] = lay_out(arena);
    queue_.status = queue_.device->copy(own_input, input.data(), input.size_bytes(), nullptr);
    pass(own_input, own_output, own_workspace, runtime::Team{});
    check(queue_.status);
    check(queue_.device->copy(output.data(), own_output, output.size_bytes(), nullptr));
  }

 private:
  [[nodiscard]] const runtime::gpu::Kernels& kernels() const { return queue_.device->kernels(); }

  runtime::gpu::Linear keep_linear(const float* weights, const float* bias, std::size_t outputs,
                                   std::size_t inputs) {
    return {keep({weights, outputs * inputs}), bias != nullptr ? keep({bias, outputs}) : nullptr,
            outputs, inputs};
  }

  mutable std::mutex mutex_;
  mutable runtime::gpu::Queue queue_;
  mutable runtime::gpu::DeviceMemory scratch_;
  mutable std::size_t most_outputs_ = 0;
  std::deque<runtime::gpu::DeviceMemory> kept_;
};

class GpuLayers::Linear {
 public:
  // The weights' rows are dense, since an MLP is one slice.
  runtime::Status init(GpuLayers& layers, runtime::Rows<const float> weights, const float* bias,
                       std::size_t outputs, std::size_t inputs, runtime::Linear::Uses /*uses*/) {
    layers_ = &layers;
    linear_ = layers.keep_linear(weights.data, bias, outputs, inputs);
    return EXTATTN_OK;
  }

  [[nodiscard]] std::size_t outputs() const { return linear_.outputs; }

  void run(runtime::Rows<const float> x, const runtime::Destination& to, std::size_t rows,
           float* /*scratch*/) const {
    linear_.run(layers_->queue_, x, to, rows);
  }

 private:
  const GpuLayers* layers_ = nullptr;
  runtime::gpu::Linear linear_{};
};

class GpuLayers::Convolution {
 public:
  runtime::Status init(GpuLayers& layers, const runtime::ConvolutionShape& shape,
                       const float* weights, const float* bias) {
    EXTATTN_TRY(shape.check());
    layers_ = &layers;
    shape_ = shape;
    linear_ = layers.keep_linear(weights, bias, shape.out_channels,
                                 shape.in_channels * shape.kernel * shape.kernel);
    return EXTATTN_OK;
  }

  [[nodiscard]] const runtime::ConvolutionShape& shape() const { return shape_; }
  [[nodiscard]] static std::size_t workspace_bytes() { return 0; }

  void run(const float* image, const runtime::Destination& to, void* /*workspace*/,
           const runtime::Team& /*team*/) const {
    const auto as_int = [](std::size_t size) { return static_cast<std::int32_t>(size); };
    const runtime::Rows<const float> lines{image, shape_.width * shape_.in_channels};
    linear_.call(layers_->queue_, &runtime::gpu::LayerKernels::convolution, to, shape_.out_pixels(),
                 nullptr, view(lines, shape_.in_channels, shape_.width, shape_.height),
                 as_int(shape_.kernel), as_int(shape_.stride), as_int(shape_.padding),
                 as_int(shape_.out_width()));
  }

 private:
  const GpuLayers* layers_ = nullptr;
  runtime::ConvolutionShape shape_{};
  runtime::gpu::Linear linear_{};
};

class GpuLayers::LayerNorm {
 public:
  runtime::Status init(GpuLayers& layers, const float* gain, const float* bias,
                       std::size_t channels, float eps) {
    layers_ = &layers;
    gain_ = layers.keep({gain, channels});
    bias_ = layers.keep({bias, channels});
    channels_ = channels;
    eps_ = eps;
    return EXTATTN_OK;
  }

  void run(runtime::Rows<const float> x, runtime::Rows<float> y, std::size_t rows) const {
    layers_->kernels().layer_norm(&layers_->queue_, view(x, channels_, rows),
                                  runtime::view(gain_, channels_), runtime::view(bias_, channels_),
                                  eps_, view(y, channels_, rows));
  }

 private:
  const GpuLayers* layers_ = nullptr;
  const float* gain_ = nullptr;
  const float* bias_ = nullptr;
  std::size_t channels_ = 0;
  float eps_ = 0;
};

}  // namespace extattn::model
