// A 3 x 3 convolution as 36 linear layers on transformed tiles. See algorithm/convolutions.h.
#include <algorithm>
#include <array>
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

constexpr size_t kTerms = size_t{kWinogradSide} * kWinogradSide;
constexpr size_t kTaps = 9;

// With fewer, loading four times the weights or making the transforms costs what is saved.
constexpr size_t kLeastTiles = 12;
constexpr size_t kLeastChannels = 32;

// The share of each of a line's taps in each of its terms.
constexpr std::array<std::array<float, 3>, kWinogradSide> kOfFilter{
    {{1.0F / 4, 0, 0},
     {-1.0F / 6, -1.0F / 6, -1.0F / 6},
     {-1.0F / 6, 1.0F / 6, -1.0F / 6},
     {1.0F / 24, 1.0F / 12, 1.0F / 6},
     {1.0F / 24, -1.0F / 12, 1.0F / 6},
     {0, 0, 1}}};

size_t tiles_along(size_t pixels) { return divide_up(pixels, kWinogradTile); }

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const runtime::Cpu& cpu, const LoadedFilters& filters)
      : target_(cpu.target),
        shape_(filters.shape),
        activation_(filters.activation),
        inputs_(runtime::round_up(shape_.in_channels, target_->lanes)),
        outputs_(runtime::round_up(shape_.out_channels, target_->lanes)),
        tiles_(tiles_along(shape_.out_width()) * tiles_along(shape_.out_height())) {
    check(bias_.assign(outputs_));
    std::ranges::copy(filters.bias, bias_.data());
    const size_t count = filters.weights.size() / kTaps;
    std::vector<float> by_tap(filters.weights.size());
    target_->transpose(
        runtime::view(Rows<const float>{filters.weights.data(), kTaps}, kTaps, count),
        runtime::view(Rows<float>{by_tap.data(), count}, count, kTaps));
    std::vector<float> matrix(count);
    for (size_t term = 0; term < kTerms; ++term) {
      RowTaps taps{kTaps};
      for (size_t tap = 0; tap < kTaps; ++tap) {
        taps.add(tap, kOfFilter[term / kWinogradSide][tap / 3] *
                          kOfFilter[term % kWinogradSide][tap % 3]);
      }
      runtime::call_kernel(target_->blend_rows, 1, count, by_tap.data(), count, kTaps,
                           taps.sources.data(), count, taps.shares.data(), nullptr, false,
                           Activation::none, matrix.data());
      // The transforms magnify rounding errors about tenfold, which 8 bits cannot afford.
      products_.emplace_back(at_least_16_bits(cpu),
                             Pointwise::Weights{{matrix.data(), shape_.in_channels},
                                                nullptr,
                                                shape_.out_channels,
                                                shape_.in_channels},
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
    call.team.for_work(kTerms * products_[0].work(tiles_))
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

  Scratch take_scratch(Arena& arena) const {
    const size_t tiles = std::min(tiles_, kMostTiles);
    return {arena.take(kTerms, runtime::spread_stride(tiles * inputs_)),
            arena.take(kTerms, runtime::spread_stride(tiles * outputs_)),
            arena.take(1, products_[0].scratch_floats(tiles)).data};
  }

  [[nodiscard]] size_t worker_bytes() const {
    Arena arena;
    take_scratch(arena);
    return arena.bytes();
  }

  void run_on(const Call& call, Range tiles, const Scratch& scratch) const {
    const size_t width = shape_.out_width();
    const size_t across = tiles_along(width);
    const auto& [terms, products, for_product] = scratch;
    for (size_t i = 0; i < tiles.size(); ++i) {
      const auto corner = [&](size_t tile) {
        return static_cast<std::int32_t>((tile * kWinogradTile) - shape_.padding);
      };
      runtime::call_kernel(target_->winograd_input, shape_.width, inputs_ / target_->lanes,
                           shape_.height, call.x.data, call.x.stride, shape_.width * call.x.stride,
                           corner((tiles.begin + i) % across), corner((tiles.begin + i) / across),
                           terms.stride, kWinogradSide * terms.stride, terms.data + (i * inputs_));
    }
    for (size_t term = 0; term < kTerms; ++term) {
      products_[term].run({terms[term], inputs_}, {{products[term], outputs_}}, tiles.size(),
                          for_product);
    }
    for (size_t i = 0; i < tiles.size(); ++i) {
      const size_t left = (tiles.begin + i) % across * kWinogradTile;
      const size_t top = (tiles.begin + i) / across * kWinogradTile;
      const runtime::Destination to = call.to(activation_).from((top * width) + left);
      runtime::call_kernel(
          target_->winograd_output, std::min<size_t>(kWinogradTile, width - left),
          outputs_ / target_->lanes, std::min<size_t>(kWinogradTile, shape_.out_height() - top),
          products.data + (i * outputs_), products.stride, kWinogradSide * products.stride,
          bias_.data(), to.residual, to.residual != nullptr, activation_, to.y.stride,
          width * to.y.stride, to.y.data);
    }
  }

  const runtime::Target* target_;
  runtime::ConvolutionShape shape_;
  Activation activation_;
  size_t inputs_;  // both in whole vectors
  size_t outputs_;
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
      tiles_along(shape.out_width()) * tiles_along(shape.out_height()) < kLeastTiles ||
      layer.x_stride % lanes != 0 || layer.y_stride % lanes != 0) {
    return false;
  }
  // bf16 is too coarse, and f32 no faster than a narrower direct product.
  const runtime::Linear term(at_least_16_bits(cpu), shape.out_channels, shape.in_channels, 1, {});
  return term.products().arithmetic == Arithmetic::paired_int16 ||
         runtime::choose_products(*cpu.target, cpu.precision).group == 1;
}

std::unique_ptr<Kernel> make_winograd(const runtime::Cpu& cpu, const LoadedConvolution& layer) {
  return std::make_unique<WinogradKernel>(cpu, layer.filters);
}

}  // namespace extattn::model::cpu
