// A depthwise convolution in f32, whatever the precision: it is bound by loads, not by products.
//
// Its input passes through a ring of a few lines, which a producer fills while they are in cache.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/graph/cpu/kernels.h"
#include "pipelines/graph/cpu/pointwise.h"
#include "runtime/cpu/activation.h"

namespace extattn::model::cpu {
namespace {

using runtime::Arena;
using runtime::divide_up;
using runtime::Range;
using runtime::Rows;
using runtime::Team;

// A part of the second cache, since the producer's weights and the results need the rest.
constexpr size_t kRingFloats = 40'000;

// An image of this many pixels is kept whole, since a band would load the weights for too few.
constexpr size_t kMostWholePixels = 256;

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const runtime::Cpu& cpu, const LoadedConvolution& layer)
      : target_(cpu.target),
        shape_(layer.filters.shape),
        lanes_(cpu.target->lanes),
        vectors_(divide_up(shape_.out_channels, lanes_)),
        activation_(layer.filters.activation) {
    const runtime::Target& target = *cpu.target;
    const bool is_strided = shape_.stride == 2;
    kernel_ = is_strided ? target.depthwise_3x3_strided : target.depthwise_3x3;
    if (shape_.kernel == 5)
      kernel_ = is_strided ? target.depthwise_5x5_strided : target.depthwise_5x5;

    pixel_floats_ = vectors_ * lanes_;
    if (pixel_floats_ % 128 == 0) pixel_floats_ = runtime::spread_stride(pixel_floats_);
    choose_band();
    find_places();
    pack(layer.filters);
    if (layer.producer) {
      producer_.emplace(cpu, Pointwise::all_of(*layer.producer), pixel_floats_);
      producer_activation_ = layer.producer->activation;
    }
  }

  [[nodiscard]] size_t scratch_bytes(size_t /*images*/, const Team& team) const override {
    Arena arena;
    static_cast<void>(take_scratch(arena, team));
    return arena.bytes();
  }

  void run(const Call& call) const override {
    Arena arena(call.scratch);
    const Scratch scratch = take_scratch(arena, call.team);
    const size_t pixels = shape_.height * shape_.width;
    const Team workers =
        call.team.for_work((2 * call.rows * pixel_floats_ * shape_.kernel * shape_.kernel) +
                           (producer_ ? producer_->work(pixels) : 0));
    if (!is_whole()) {
      workers.parallel_for(shape_.out_height(), 1, [&](size_t worker, Range lines) {
        run_in_bands(call, lines, scratch.rings[worker], scratch.for_producer[worker]);
      });
      return;
    }
    float* const ring = scratch.rings[0];
    std::fill_n(ring, pixel_floats_, 0.0F);
    workers.parallel_for(pixels, kMostTileRows, [&](size_t worker, Range part) {
      produce(call.x, part, {ring, pixel_floats_}, scratch.for_producer[worker]);
    });
    workers.parallel_for(shape_.out_height(), 1,
                         [&](size_t, Range lines) { filter(ring, lines, call.y); });
  }

 private:
  struct Scratch {
    Rows<float> rings;  // each starts with a pixel of zeros, which stands for the padding
    Rows<float> for_producer;
  };

  [[nodiscard]] bool is_whole() const { return ring_lines_ == shape_.height; }
  [[nodiscard]] size_t ring_pixels() const { return ring_lines_ * shape_.width; }

  void choose_band() {
    const size_t fitting = std::max(kRingFloats / (shape_.width * pixel_floats_), shape_.kernel);
    band_ = ((fitting - shape_.kernel) / shape_.stride) + 1;
    band_ = std::max(band_, divide_up(runtime::kShortRows, shape_.width * shape_.stride));
    ring_lines_ = std::min(((band_ - 1) * shape_.stride) + shape_.kernel, shape_.height);
    if (shape_.height * shape_.width <= kMostWholePixels) ring_lines_ = shape_.height;
    if ((ring_pixels() + 1) * pixel_floats_ > kMaxTableIndex)
      throw Error("a depthwise convolution's lines are too long", EXTATTN_UNSUPPORTED);
  }

  void find_places() {
    const size_t runs = runtime::round_up(shape_.out_width(), kDepthwiseRun);
    places_stride_ = std::max(runs * shape_.stride, shape_.width) + shape_.kernel;
    places_.resize(shape_.padded(shape_.height) * places_stride_);
    for (size_t y = 0; y < shape_.height; ++y) {
      for (size_t x = 0; x < shape_.width; ++x) {
        places_[((y + shape_.padding) * places_stride_) + x + shape_.padding] =
            static_cast<std::int32_t>((1 + (y % ring_lines_ * shape_.width) + x) * pixel_floats_);
      }
    }
  }

  // The filters become (lane, tap, vector), and the bias follows them.
  void pack(const LoadedFilters& filters) {
    const size_t taps = filters.depth();
    check(weights_.assign(vectors_ * lanes_ * (taps + 1)));
    for (size_t channel = 0; channel < shape_.out_channels; ++channel) {
      for (size_t tap = 0; tap < taps; ++tap) {
        weights_.data()[(((channel / lanes_ * taps) + tap) * lanes_) + (channel % lanes_)] =
            filters.weights[(channel * taps) + tap];
      }
    }
    bias_ = std::ranges::copy(filters.bias, weights_.data() + (vectors_ * lanes_ * taps)).out -
            filters.bias.size();
  }

  Scratch take_scratch(Arena& arena, const Team& team) const {
    return {
        arena.take_for_each(is_whole() ? 1 : team.size(), (ring_pixels() + 1) * pixel_floats_),
        arena.take_for_each(team.size(), producer_ ? producer_->scratch_floats(ring_pixels()) : 0)};
  }

  void produce(Rows<const float> x, Range pixels, Rows<float> ring, float* scratch) const {
    while (pixels.size() > 0) {
      const size_t place = pixels.begin % ring_pixels();
      const size_t count = std::min(pixels.size(), ring_pixels() - place);
      const Rows<float> to = ring.from(1 + place);
      if (producer_) {
        producer_->run(x.from(pixels.begin), {to, nullptr, producer_activation_}, count, scratch);
      } else if (x.stride == to.stride) {
        std::copy_n(x[pixels.begin], count * x.stride, to.data);
      } else {
        for (size_t i = 0; i < count; ++i)
          std::copy_n(x[pixels.begin + i], std::min(x.stride, to.stride), to[i]);
      }
      pixels.begin += count;
    }
  }

  void filter(const float* ring, Range lines, Rows<float> y) const {
    const size_t width = shape_.out_width();
    const auto write = [&](const runtime::Destination& to) {
      runtime::call_kernel(kernel_, width, vectors_, lines.size(), ring,
                           &places_[lines.begin * shape_.stride * places_stride_], places_stride_,
                           weights_.data(), bias_, to.activation, y.stride, width * y.stride,
                           to.y.data);
    };
    runtime::write_activated(*target_, {y.from(lines.begin * width), nullptr, activation_},
                             lines.size() * width, vectors_ * lanes_, write);
  }

  void run_in_bands(const Call& call, Range lines, float* ring, float* scratch) const {
    std::fill_n(ring, pixel_floats_, 0.0F);
    // From a line of the padded image to a pixel of the image.
    const auto start_of = [&](size_t line) {
      return std::min(std::max(line, shape_.padding) - shape_.padding, shape_.height) *
             shape_.width;
    };
    size_t produced = start_of(lines.begin * shape_.stride);
    lines.in_steps(band_, [&](Range band) {
      const size_t needed = start_of(((band.end - 1) * shape_.stride) + shape_.kernel);
      produce(call.x, {std::exchange(produced, needed), needed}, {ring, pixel_floats_}, scratch);
      filter(ring, band, call.y);
    });
  }

  const runtime::Target* target_;
  runtime::ConvolutionShape shape_;
  size_t lanes_;
  size_t vectors_;
  Activation activation_;
  decltype(runtime::Target::depthwise_3x3) kernel_;
  size_t pixel_floats_;
  size_t band_ = 0;  // the lines of the result that are made at a time
  size_t ring_lines_ = 0;
  std::vector<std::int32_t> places_;  // in the ring, of each pixel of the padded image
  size_t places_stride_ = 0;
  runtime::Owned<float> weights_;
  const float* bias_ = nullptr;
  std::optional<Pointwise> producer_;
  Activation producer_activation_ = Activation::none;
};

}  // namespace

bool suits_depthwise(const op::Filters& filters) {
  const runtime::ConvolutionShape& shape = filters.shape;
  return filters.groups > 1 && filters.groups == shape.in_channels &&
         filters.groups == shape.out_channels && (shape.kernel == 3 || shape.kernel == 5) &&
         shape.stride <= 2;
}

std::unique_ptr<Kernel> make_depthwise(const runtime::Cpu& cpu, const LoadedConvolution& layer) {
  if (layer.y_stride % cpu.target->lanes != 0)
    throw Error(layer.filters.name + " cannot feed attention directly", EXTATTN_UNSUPPORTED);
  return std::make_unique<DepthwiseKernel>(cpu, layer);
}

}  // namespace extattn::model::cpu
