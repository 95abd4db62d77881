// The GPU's kernels of the layers around attention, and those that move tokens.
#include <cstdint>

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
    const Expr is_inside =
        across >= 0 && across < image.height() && down >= 0 && down < image.dim(2).extent();
    finish({only_if(is_inside, image(depth / (side * side), across, down), 0.0F)}, y);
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
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::LayerNorm, gpu_layer_norm)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::MeanPool, gpu_mean_pool)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::SplitFrequencies, gpu_split_frequencies)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::RankTokens, gpu_rank_tokens)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Gather, gpu_gather)
