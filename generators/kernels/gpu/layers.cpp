// The GPU's kernels of the layers around attention, and those that move tokens.
#include <cstdint>

#include "generators/algorithm/convolutions.h"
#include "generators/algorithm/hybrid.h"
#include "generators/kernels/gpu/kernel.h"

namespace extattn::kernels::gpu {
namespace {

// The arguments that a linear layer and a convolution share. They come first.
template <typename Derived>
class AffineKernel : public GpuKernel<Derived> {
 public:
  In<2> weights{"weights"};  // (k, output)
  Flag has_bias{"has_bias"};
  In<1> bias{"bias"};
  Flag has_addend{"has_addend"};
  In<2> addend{"addend"};  // as y, and may be the same memory
  Flag has_residual{"has_residual"};
  In<2> residual{"residual"};  // likewise
  GeneratorInput<int32_t> activation{"activation"};

 protected:
  // y is (token, output).
  void finish(const algorithm::Operand& tokens, Out<2>& y) {
    const algorithm::PaddedProduct product({weights(depth, row), weights.height()}, tokens,
                                           {weights.width(), 1, this->tile_depth}, {});
    const Expr row_bias = only_if(has_bias && row < weights.height(), bias(row), 0.0F);
    const algorithm::Epilogue epilogue{only_if(has_residual, residual(column, row), 0.0F),
                                       has_residual, activation};
    algorithm::Projection stages(
        {product, row_bias, Halide::cast<bool>(1), 0}, [&](const Expr& sum) {
          return epilogue(sum + only_if(has_addend, addend(column, row), 0.0F));
        });
    y = stages.y;
    start_at_zero(weights, bias, addend, residual, y);
    this->make_channels_dense(addend);
    this->make_channels_dense(residual);
    this->make_channels_dense(y);
    this->cuda().apply(stages);
  }
};

class Linear : public AffineKernel<Linear> {
 public:
  In<2> x{"x"};  // (k, token)
  Out<2> y{"y"};

  void generate() {
    start_at_zero(x);
    finish({x(depth, column), x.height()}, y);
  }
};

// The weights are as torch.nn.Conv2d stores them, so k runs over (x, y, channel) of a patch.
class Convolution : public AffineKernel<Convolution> {
 public:
  In<3> image{"image"};  // (channel, x, y)
  GeneratorInput<int32_t> side{"side"};
  GeneratorInput<int32_t> stride{"stride"};
  GeneratorInput<int32_t> padding{"padding"};
  GeneratorInput<int32_t> out_width{"out_width"};
  Out<2> y{"y"};

  void generate() {
    const Expr across = (column % out_width * stride) + (depth % side) - padding;
    const Expr down = (column / out_width * stride) + (depth / side % side) - padding;
    start_at_zero(image);
    finish({algorithm::zero_padded(image, depth / (side * side), across, down, image.height(),
                                   image.dim(2).extent())},
           y);
  }
};

// A thread for each result, as a group is too narrow for a tile.
class GroupedConvolution : public GpuKernel<GroupedConvolution> {
 public:
  In<3> image{"image"};      // (channel, x, y)
  In<4> filters{"filters"};  // (x, y, channel in the group, output)
  In<1> bias{"bias"};
  GeneratorInput<int32_t> stride{"stride"};
  GeneratorInput<int32_t> padding{"padding"};
  GeneratorInput<int32_t> out_width{"out_width"};
  GeneratorInput<int32_t> activation{"activation"};
  Out<2> y{"y"};  // (output, pixel)

  void generate() {
    const Expr inputs = filters.dim(2).extent();
    const Expr outputs = filters.dim(3).extent() / (image.width() / inputs);
    const Halide::RDom k(0, filters.width(), 0, filters.height(), 0, inputs, "k");
    const Expr pixel = algorithm::zero_padded(
        image, (column / outputs * inputs) + k.z, (row % out_width * stride) + k.x - padding,
        (row / out_width * stride) + k.y - padding, image.height(), image.dim(2).extent());
    const algorithm::Product sum =
        algorithm::multiply("sum", k, pixel, filters(k.x, k.y, k.z, column));
    const algorithm::Affine stages(sum, value(sum.total) + bias(column),
                                   {0.0F, Halide::Internal::const_false(), activation});
    y = stages.y;
    start_at_zero(image, filters, bias, y);
    cuda().each_element(stages.y);
  }
};

class BlendRows : public GpuKernel<BlendRows> {
 public:
  In<2> x{"x"};
  In<2, int32_t> sources{"sources"};  // (tap, row)
  In<2> shares{"shares"};
  Flag has_residual{"has_residual"};
  In<2> residual{"residual"};
  GeneratorInput<int32_t> activation{"activation"};
  Out<2> y{"y"};

  void generate() {
    const algorithm::Affine stages = algorithm::blend_rows(
        x, sources, shares, sources.width(),
        {only_if(has_residual, residual(column, row), 0.0F), has_residual, activation});
    y = stages.y;
    start_at_zero(x, sources, shares, residual, y);
    cuda().each_element(stages.y);
  }
};

class MaxRows : public GpuKernel<MaxRows> {
 public:
  In<2> x{"x"};
  In<2, int32_t> sources{"sources"};  // (tap, row)
  Out<2> y{"y"};

  void generate() {
    const algorithm::MaxOfRows stages(x, sources, sources.width());
    y = stages.y;
    start_at_zero(x, sources, y);
    cuda().each_element(stages.y);
  }
};

class Excite : public GpuKernel<Excite> {
 public:
  In<2> x{"x"};
  In<1> gate{"gate"};
  Out<2> y{"y"};

  void generate() {
    const algorithm::Excite stages(x, gate);
    y = stages.y;
    start_at_zero(x, gate, y);
    cuda().each_element(stages.y);
  }
};

class LayerNorm : public GpuKernel<LayerNorm> {
 public:
  In<2> x{"x"};  // (channel, token)
  In<1> gain{"gain"};
  In<1> bias{"bias"};
  GeneratorInput<float> eps{"eps"};
  Out<2> y{"y"};

  void generate() {
    const algorithm::LayerNorm stages(x, gain, bias, eps, x.width(), x.height());
    y = stages.y;
    start_at_zero(x, gain, bias, y);
    cuda().along_rows(stages.y, {stages.sum, stages.squared_deviation});
  }
};

class MeanPool : public GpuKernel<MeanPool> {
 public:
  In<2> x{"x"};  // (channel, token)
  Out<1> y{"y"};

  void generate() {
    const algorithm::MeanPool stages(repeat_last_column(x), x.height());
    y = stages.y;
    start_at_zero(x, y);
    cuda().down_columns(stages.y, {stages.sum}, 8);
  }
};

class SplitFrequencies : public GpuKernel<SplitFrequencies> {
 public:
  In<3> x{"x"};  // (channel, token, sample)
  GeneratorInput<int32_t> over{"over"};
  GeneratorInput<int32_t> grid_width{"grid_width"};
  Out<3> low{"low"};
  Out<3> high{"high"};

  void generate() {
    const algorithm::SplitFrequencies stages(with_axes(x, {column, row, sample}), x.width(),
                                             x.height(), 0, over, grid_width);
    low = stages.low;
    high = stages.high;
    start_at_zero(x, low, high);
    for (const Func& each : {stages.low, stages.high}) cuda().each_element(each);
  }
};

class RankTokens : public GpuKernel<RankTokens> {
 public:
  In<2, uint8_t> mask{"mask"};
  Out<2, int32_t> counts{"counts"};
  Out<2, int32_t> before_group{"before_group"};
  Out<2, int32_t> rank{"rank"};
  Out<2, int32_t> source{"source"};
  Out<2, uint8_t> is_filled{"is_filled"};

  void generate() {
    algorithm::RankTokens stages(mask, mask.width());
    counts = stages.counts;
    before_group = stages.before_group;
    rank = stages.rank;
    source = stages.source;
    is_filled = stages.is_filled;
    start_at_zero(mask, counts, before_group, rank, source, is_filled);
    cuda().apply(stages);
  }
};

class Gather : public GpuKernel<Gather> {
 public:
  In<3> x{"x"};  // (channel, token, sample)
  ElementType x_type{"x_type"};
  Flag has_index{"has_index"};
  In<2, int32_t> index{"index"};  // (token, sample)
  ElementType gathered_type{"gathered_type"};
  Out<3> gathered{"gathered"};

  void generate() {
    const Func rows = algorithm::gather_rows(x, only_if(has_index, index(row, sample), row));
    gathered = rows;
    start_at_zero(x, index, gathered);
    allow_any_strides(x);
    cuda().with_type("x", x_type).with_type(rows.name(), gathered_type).each_element(rows);
  }
};

}  // namespace
}  // namespace extattn::kernels::gpu

HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Linear, gpu_linear)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Convolution, gpu_convolution)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::GroupedConvolution, gpu_grouped_convolution)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::BlendRows, gpu_blend_rows)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::MaxRows, gpu_max_rows)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Excite, gpu_excite)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::LayerNorm, gpu_layer_norm)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::MeanPool, gpu_mean_pool)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::SplitFrequencies, gpu_split_frequencies)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::RankTokens, gpu_rank_tokens)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Gather, gpu_gather)
