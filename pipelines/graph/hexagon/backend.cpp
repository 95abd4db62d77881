// A network on Hexagon. Products and attention run on the vector unit in int8. That unit has no
// floats, so the tensors between them and every other layer are the scalar unit's, in f32.
#include "pipelines/graph/backend.h"

#include <algorithm>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/graph/cpu/host_backend.h"
#include "pipelines/graph/cpu/kernels.h"
#include "runtime/api/hardware.h"
#include "runtime/hexagon/job.h"
#include "runtime/hexagon/options.h"

namespace extattn::model {
namespace {

namespace fixed = runtime::fixed;
using runtime::Arena;
using runtime::Range;
using runtime::Rows;
using std::size_t;

// Each patch is copied out, and quantised as a token is.
class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(Backend& backend, const LoadedFilters& filters)
      : backend_(&backend),
        filters_(static_cast<const op::Filters&>(filters)),
        widths_{std::max(filters.depth(), filters.shape.out_channels)} {
    const RowTaps copy = copy_taps(kChunkTokens);
    copy_ = {{backend.keep(copy.sources), 1}, {backend.keep(copy.shares), 1}};
    // A patch is channels-last, so each filter must be too.
    const size_t depth = filters.depth();
    const size_t channels = filters.shape.in_channels;
    const size_t taps = depth / channels;
    std::vector<float> weights(filters.weights.size());
    for (size_t i = 0; i < weights.size(); ++i)
      weights[(i / depth * depth) + (i % taps * channels) + (i % depth / taps)] =
          filters.weights[i];
    check(layer_.init(filters.name.c_str(), weights.data(), filters.bias.data(),
                      filters.shape.out_channels, depth));
  }

  [[nodiscard]] size_t scratch_bytes(size_t /*images*/, const runtime::Team& team) const override {
    Arena arena;
    static_cast<void>(take_scratch(arena, team));
    return arena.bytes();
  }

  void run(const Call& call) const override {
    Arena arena(call.scratch);
    fixed::VectorUnits units;
    const fixed::Job job{call.rows, call.team, widths_, take_scratch(arena, call.team), &units};
    job.for_each_chunk([&](Range pixels, const fixed::WorkerScratch& own) {
      const size_t rows = pixels.size();
      const size_t outputs = filters_.shape.out_channels;
      copy_patches(call.x, pixels, as_floats(own.chunk));
      fixed::from_floats(own.chunk, rows, filters_.depth());
      static_cast<void>(fixed::quantise(own.chunk, rows, filters_.depth(), own.bytes));
      layer_.run(own.bytes, rows, own.spare);
      auto results = view(own.spare.values, outputs, rows);
      extattn_fixed_to_floats(results, runtime::view(own.spare.ranges, rows), results);
      backend_->blend(as_floats(own.spare), copy_, call.to(filters_.activation).from(pixels.begin),
                      {rows, outputs});
    });
    check(units.status());
  }

 private:
  static Rows<float> as_floats(const fixed::Matrix& matrix) {
    return {reinterpret_cast<float*>(matrix.values.data), matrix.values.stride};
  }

  Rows<std::byte> take_scratch(Arena& arena, const runtime::Team& team) const {
    Arena measured;
    const fixed::WorkerScratch one(measured, widths_);
    return arena.take_for_each<std::byte>(team.size(), measured.bytes());
  }

  void copy_patches(Rows<const float> image, Range pixels, Rows<float> to) const {
    const auto& [height, width, channels, outputs, side, stride, padding] = filters_.shape;
    if (filters_.is_pointwise()) {
      fixed::copy(image.from(pixels.begin), to, pixels.size(), channels);
      return;
    }
    const size_t out_width = filters_.shape.out_width();
    for (size_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      for (size_t tap = 0; tap < side * side; ++tap) {
        // A place in the padding wraps round to a huge value.
        const size_t y = (pixel / out_width * stride) + (tap / side) - padding;
        const size_t x = (pixel % out_width * stride) + (tap % side) - padding;
        float* const place = to[pixel - pixels.begin] + (tap * channels);
        if (y < height && x < width) {
          std::copy_n(image[(y * width) + x], channels, place);
        } else {
          std::fill_n(place, channels, 0.0F);
        }
      }
    }
  }

  const Backend* backend_;
  op::Filters filters_;
  fixed::Widths widths_;
  KeptTaps copy_;
  fixed::OwnedLayer layer_;
};

class HexagonBackend final : public HostBackend {
 public:
  explicit HexagonBackend(const runtime::Cpu& cpu) : HostBackend(cpu, 1) {}

  [[nodiscard]] bool adds_residual(const runtime::Form& /*form*/) const override { return false; }

  std::unique_ptr<Kernel> convolution(const LoadedConvolution& layer) override {
    if (cpu::suits_depthwise(layer.filters)) return cpu::make_depthwise(cpu(), layer);
    if (layer.filters.groups > 1 || layer.filters.depth() > kMostFixedTerms) {
      throw Error("target \"hexagon\" does not run " + layer.filters.name +
                      ", which is in groups or sums over " + std::to_string(kMostFixedTerms) +
                      " values",
                  EXTATTN_UNSUPPORTED);
    }
    return std::make_unique<ConvolutionKernel>(*this, layer.filters);
  }

  std::unique_ptr<runtime::Engine> attention(const runtime::Form& form,
                                             const extattn_weights& weights,
                                             bool /*wants_one_token*/) override {
    std::unique_ptr<runtime::Engine> engine;
    check(runtime::make_engine(extattn_options{}, form, &weights, engine));
    return engine;
  }
};

}  // namespace

std::unique_ptr<Backend> Backend::make(const runtime::Hardware& hardware) {
  return std::make_unique<HexagonBackend>(hardware.cpu);
}

}  // namespace extattn::model

namespace extattn::runtime {

// Only a classifier asks, since an operator has no use for the scalar unit's kernels.
Status choose_hardware(const extattn_options& options, Hardware& hardware) {
  hardware = {{&kTargets[0], EXTATTN_INT8}};
  return fixed::check_options(options);
}

}  // namespace extattn::runtime
