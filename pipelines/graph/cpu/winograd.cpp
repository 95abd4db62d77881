// A 3 x 3 convolution as a linear layer for each term of its transformed tiles. See
// plan/winograd.h.
#include "generators/plan/winograd.h"

#include <algorithm>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/graph/cpu/kernels.h"
#include "pipelines/graph/cpu/pointwise.h"
#include "runtime/common/view.h"

namespace extattn::model::cpu {
namespace {

using runtime::Arena;
using runtime::divide_up;
using runtime::Range;
using runtime::Rows;
using runtime::Team;

constexpr size_t kTaps = 9;

// With fewer, loading the larger weights or making the transforms costs what is saved.
constexpr size_t kLeastTiles = 12;
constexpr size_t kLeastChannels = 32;

// The weights of all the terms of a layer that stay in a core's cache.
constexpr size_t kMostCachedWeights = size_t{1} << 19;

size_t count_tiles(const runtime::ConvolutionShape& shape, size_t tile) {
  return divide_up(shape.out_width(), tile) * divide_up(shape.out_height(), tile);
}

int tile_for(const runtime::ConvolutionShape& shape) {
  return count_tiles(shape, winograd::kLargeTile) >= kLeastTiles ? winograd::kLargeTile
                                                                 : winograd::kSmallTile;
}

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const runtime::Cpu& cpu, const LoadedFilters& filters)
      : target_(cpu.target),
        shape_(filters.shape),
        activation_(filters.activation),
        inputs_(runtime::round_up(shape_.in_channels, target_->lanes)),
        outputs_(runtime::round_up(shape_.out_channels, target_->lanes)),
        tile_(tile_for(shape_)),
        side_(winograd::side_for(tile_for(shape_))),
        tiles_(count_tiles(shape_, tile_)) {
    check(bias_.assign(outputs_));
    std::ranges::copy(filters.bias, bias_.data());
    const size_t count = filters.weights.size() / kTaps;
    std::vector<float> by_tap(filters.weights.size());
    target_->transpose(
        runtime::view(Rows<const float>{filters.weights.data(), kTaps}, kTaps, count),
        runtime::view(Rows<float>{by_tap.data(), count}, count, kTaps));
    std::vector<float> matrix(count);
    const auto of_filter = winograd::filter_transform(tile_for(shape_));
    const bool is_cold = term_count() * count > kMostCachedWeights;
    for (size_t term = 0; term < term_count(); ++term) {
      RowTaps taps{kTaps};
      for (size_t tap = 0; tap < kTaps; ++tap) {
        taps.add(tap, of_filter[term / side_][tap / 3] * of_filter[term % side_][tap % 3]);
      }
      runtime::call_kernel(target_->blend_rows, 1, count, by_tap.data(), count, kTaps,
                           taps.sources.data(), count, taps.shares.data(), nullptr, false,
                           Activation::none, matrix.data());
      // The transforms magnify rounding errors about tenfold, which 8 bits cannot afford.
      products_.emplace_back(at_least_16_bits(cpu),
                             Pointwise::Weights{{matrix.data(), shape_.in_channels},
                                                nullptr,
                                                shape_.out_channels,
                                                shape_.in_channels,
                                                {.is_cold = is_cold}},
                             outputs_);
    }
  }

  [[nodiscard]] size_t scratch_bytes(size_t /*images*/, const Team& team) const override {
    Arena arena;
    arena.take_for_each<std::byte>(team.size(), worker_bytes());
    return arena.bytes();
  }

  void run(const Call& call) const override {
    const auto memory =
        Arena(call.scratch).take_for_each<std::byte>(call.team.size(), worker_bytes());
    call.team.for_work(term_count() * products_[0].work(tiles_))
        .parallel_for(tiles_, kMostTileRows, [&](size_t worker, Range part) {
          Arena arena(memory[worker]);
          const Scratch scratch = take_scratch(arena);
          const size_t blocks = divide_up(part.size(), kMostTiles);
          part.in_steps(runtime::round_up(divide_up(part.size(), blocks), kMostTileRows),
                        [&](Range tiles) { run_on(call, tiles, scratch); });
        });
  }

 private:
  // That meet each term's weights at a time.
  static constexpr size_t kMostTiles = 32;

  // The first two have a matrix for each term, with a row for each tile.
  struct Scratch {
    Rows<float> terms;
    Rows<float> products;
    float* for_product;
  };

  [[nodiscard]] size_t term_count() const { return side_ * side_; }

  Scratch take_scratch(Arena& arena) const {
    const size_t tiles = std::min(tiles_, kMostTiles);
    return {arena.take(term_count(), runtime::spread_stride(tiles * inputs_)),
            arena.take(term_count(), runtime::spread_stride(tiles * outputs_)),
            arena.take(1, products_[0].scratch_floats(tiles)).data};
  }

  [[nodiscard]] size_t worker_bytes() const {
    Arena arena;
    take_scratch(arena);
    return arena.bytes();
  }

  void run_on(const Call& call, Range tiles, const Scratch& scratch) const {
    const size_t width = shape_.out_width();
    const size_t across = divide_up(width, tile_);
    const bool is_large = tile_ == winograd::kLargeTile;
    const auto& [terms, products, for_product] = scratch;
    for (size_t i = 0; i < tiles.size(); ++i) {
      const auto corner = [&](size_t tile) {
        return static_cast<std::int32_t>((tile * tile_) - shape_.padding);
      };
      runtime::call_kernel(is_large ? target_->winograd_input : target_->small_winograd_input,
                           shape_.width, inputs_ / target_->lanes, shape_.height, call.x.data,
                           call.x.stride, shape_.width * call.x.stride,
                           corner((tiles.begin + i) % across), corner((tiles.begin + i) / across),
                           terms.stride, side_ * terms.stride, terms.data + (i * inputs_));
    }
    for (size_t term = 0; term < term_count(); ++term) {
      products_[term].run({terms[term], inputs_}, {{products[term], outputs_}}, tiles.size(),
                          for_product);
    }
    for (size_t i = 0; i < tiles.size(); ++i) {
      const size_t left = (tiles.begin + i) % across * tile_;
      const size_t top = (tiles.begin + i) / across * tile_;
      const runtime::Destination to = call.to(activation_).from((top * width) + left);
      runtime::call_kernel(is_large ? target_->winograd_output : target_->small_winograd_output,
                           std::min(tile_, width - left), outputs_ / target_->lanes,
                           std::min(tile_, shape_.out_height() - top),
                           products.data + (i * outputs_), products.stride, side_ * products.stride,
                           bias_.data(), to.residual, to.residual != nullptr, activation_,
                           to.y.stride, width * to.y.stride, to.y.data);
    }
  }

  const runtime::Target* target_;
  runtime::ConvolutionShape shape_;
  Activation activation_;
  size_t inputs_;  // both in whole vectors
  size_t outputs_;
  size_t tile_;  // the side of a tile of results
  size_t side_;  // and of its terms
  size_t tiles_;
  runtime::Owned<float> bias_;
  std::vector<Pointwise> products_;  // for each term
};

}  // namespace

bool suits_winograd(const runtime::Cpu& cpu, const LoadedConvolution& layer) {
  const runtime::ConvolutionShape& shape = layer.filters.shape;
  const size_t lanes = cpu.target->lanes;
  if (shape.kernel != 3 || shape.stride != 1 || layer.filters.groups != 1 ||
      std::min(shape.in_channels, shape.out_channels) < kLeastChannels ||
      count_tiles(shape, tile_for(shape)) < kLeastTiles || layer.x_stride % lanes != 0 ||
      layer.y_stride % lanes != 0) {
    return false;
  }
  // The small tile's 16 bits save less than a direct product in 8.
  if (cpu.precision == EXTATTN_INT8 && tile_for(shape) == winograd::kSmallTile) return false;
  // bf16 is too coarse, and f32 no faster than a narrower direct product.
  const runtime::Linear term(at_least_16_bits(cpu), shape.out_channels, shape.in_channels, 1, {});
  return term.products().arithmetic == Arithmetic::paired_int16 ||
         runtime::choose_products(*cpu.target, cpu.precision).group == 1;
}

std::unique_ptr<Kernel> make_winograd(const runtime::Cpu& cpu, const LoadedConvolution& layer) {
  return std::make_unique<WinogradKernel>(cpu, layer.filters);
}

}  // namespace extattn::model::cpu
