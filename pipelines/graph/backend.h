// What a network needs of the hardware that runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <extattn/extattn.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pipelines/graph/graph.h"
#include "runtime/common/destination.h"
#include "runtime/common/engine.h"

namespace extattn::model {

// One run of a layer, on images that follow one another in memory.
struct Call {
  runtime::Rows<const float> x;
  runtime::Rows<const float> other;  // its data is null if there is none
  runtime::Rows<float> y;
  std::size_t images;
  std::size_t rows;  // of y, that are wanted
  void* scratch;
  runtime::Team team;
  float* attention;  // for EA's weights, or null

  [[nodiscard]] runtime::Destination to(Activation activation) const {
    return {y, other.data, activation};
  }
};

// A layer with its weights loaded.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  [[nodiscard]] virtual std::size_t scratch_bytes(std::size_t /*images*/,
                                                  const runtime::Team& /*team*/) const {
    return 0;
  }

  // Only attention and row-wise layers get more than one image at a time.
  virtual void run(const Call& call) const = 0;
};

// For one that needs no scratch.
template <typename Run>
std::unique_ptr<Kernel> make_kernel(Run run) {
  struct Simple final : Kernel {
    explicit Simple(Run work) : work(std::move(work)) {}
    void run(const Call& call) const override { work(call); }
    Run work;
  };
  return std::make_unique<Simple>(std::move(run));
}

// With any BatchNorm folded in.
struct LoadedFilters : op::Filters {
  std::vector<float> weights;  // [out_channels, in_channels / groups, kernel, kernel]
  std::vector<float> bias;
};

struct LoadedConvolution {
  LoadedFilters filters;
  std::optional<LoadedFilters> producer;
  std::size_t rows;  // of one image's result
  std::size_t x_stride;
  std::size_t y_stride;
};

// RowTaps in the backend's memory.
struct KeptTaps {
  runtime::Rows<const std::int32_t> sources;
  runtime::Rows<const float> shares;

  [[nodiscard]] std::size_t taps() const { return sources.stride; }
  [[nodiscard]] KeptTaps from(std::size_t row) const {
    return {sources.from(row), shares.from(row)};
  }
};

// The part of a tensor that a call works on.
struct Extent {
  std::size_t rows;
  std::size_t channels;
};

class Backend {
 public:
  struct Traits {
    std::size_t lanes;        // rows that are padded to a multiple of this run faster
    std::size_t most_images;  // that gain from being in one batch
    extattn_precision precision;
    bool is_device;
  };

  // The build's own: cpu/backend.cpp has those of CPUs and GPUs, and hexagon/backend.cpp the other.
  static std::unique_ptr<Backend> make(const runtime::Hardware& hardware);

  explicit Backend(const Traits& traits) : traits_(traits) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] virtual bool adds_residual(const runtime::Form& form) const = 0;
  [[nodiscard]] virtual bool takes_producer(const op::Filters& /*filters*/) const { return false; }

  // A copy that the layers can reach, and that lasts as long as the backend.
  template <typename T>
  const T* keep(const std::vector<T>& values) {
    return static_cast<const T*>(keep_bytes(std::as_bytes(std::span(values))));
  }

  virtual std::unique_ptr<Kernel> convolution(const LoadedConvolution& layer) = 0;
  virtual std::unique_ptr<runtime::Engine> attention(const runtime::Form& form,
                                                     const extattn_weights& weights,
                                                     bool wants_one_token) = 0;

  virtual void layer_norm(runtime::Rows<const float> x, const float* gain, const float* bias,
                          float eps, runtime::Rows<float> y, Extent extent) const = 0;
  virtual void blend(runtime::Rows<const float> x, const KeptTaps& taps,
                     const runtime::Destination& to, Extent extent) const = 0;
  virtual void max(runtime::Rows<const float> x, const KeptTaps& taps, runtime::Rows<float> y,
                   Extent extent) const = 0;
  virtual void mean(runtime::Rows<const float> x, float* y, Extent extent) const = 0;
  virtual void excite(runtime::Rows<const float> x, const float* gate, runtime::Rows<float> y,
                      Extent extent) const = 0;

  // Calls pass(input, memory), with `bytes` of memory. The layers can reach both.
  using Pass = std::function<void(const float* input, void* memory)>;
  virtual void run(std::span<const float> input, std::size_t bytes, Workspace& workspace,
                   const Pass& pass) const;

  // To the host's memory, during a pass.
  virtual void copy_out(const float* from, std::span<float> to) const;

 private:
  virtual const void* keep_bytes(std::span<const std::byte> bytes);

  Traits traits_;
  std::vector<runtime::Owned<std::byte>> kept_;
};

std::unique_ptr<Backend> make_gpu_backend(runtime::gpu::Device& device);

}  // namespace extattn::model
