// The GPU's kernels of the backward pass. The forward pass's kernels find the scores, the
// attention's gradient and x's gradient.
#include "generators/algorithm/gradients.h"

#include <cstdint>

#include "generators/kernels/gpu/final_kernel.h"

namespace extattn::kernels::gpu {
namespace {

using algorithm::chunk;

// Here `logits` holds the scores, which are kNoLogit for whatever takes no part.
template <typename Derived>
class StepsKernel : public FinalKernel<Derived> {
 public:
  GeneratorInput<int32_t> row_step{"row_step"};
  In<4> of_attention{"of_attention"};  // as the scores

 protected:
  const algorithm::Vars kAxes{column, row, chunk, head, sample};

  Expr token() { return (chunk * this->tile_tokens) + column; }
  Expr score() { return this->logits(token(), row, head, sample); }
  Expr takes_part() { return token() < this->logits.width() && !(score() < kNoFloor); }
  Expr kept() { return this->dropout_factor({column, chunk, sample}, token(), head); }
  algorithm::Plane plane() { return {{row, this->logits.height()}, {column, this->tile_tokens}}; }

  algorithm::ChunkGradients last_step() {
    this->lay_out_logits();
    start_at_zero(of_attention);
    this->align_rows(of_attention);
    const algorithm::LogitsAgain again(
        define("scores", kAxes, score()), plane(), takes_part(), row_step, this->has_logsumexp,
        [&](const Expr&) { return this->column_logsumexp(head); }, this->exponential());
    const Func of_kept = define(
        "of_kept", kAxes,
        Halide::select(takes_part(), of_attention(token(), row, head, sample) * kept(), 0.0F));
    return {again,
            {again.logits, of_kept, plane(), this->ends_with_rows, this->floor, this->own_scale(),
             this->exponential()}};
  }
};

class ColumnGradient : public StepsKernel<ColumnGradient> {
 public:
  Out<4> sums{"sums"};  // (slot, chunk, head, sample)

  void generate() {
    algorithm::ChunkGradients stages = last_step();
    const Func result = algorithm::copy_of("result", stages.last.column_sum.total);
    sums = result;
    start_at_zero(sums);
    cuda().apply(stages, result);
  }
};

class ScoreGradient : public StepsKernel<ScoreGradient> {
 public:
  In<3> column_sums{"column_sums"};  // as the logsumexp
  // The scores' gradient and the attention, each (token, slot, chunk, head, sample). They may lie
  // over `of_attention` and the scores.
  GeneratorOutput<Buffer<void, 5>> results{"results", {Halide::Float(32), Halide::Float(32)}};

  void generate() {
    algorithm::ChunkGradients stages = last_step();
    algorithm::FirstStepGradient first(stages.again, stages.last.gradient,
                                       column_sums(row, head, sample), plane(), takes_part(),
                                       row_step, has_logsumexp, exponential());
    const Func both{"both"};
    both(kAxes) = {value(first.gradient), value(stages.last.attention) * kept()};
    results = both;
    start_at_zero(column_sums);
    std::vector<Halide::OutputImageParam> buffers = both.output_buffers();
    for (int axis = 0; axis < 5; ++axis) buffers[0].dim(axis).set_min(0);
    for (Halide::OutputImageParam& each : buffers) align_rows(each);
    cuda().apply(stages, first, both);
  }
};

// Sums x times the weights over the tokens. Each sample's tokens are cut into steps of the tile's
// depth, and the batch's steps into parts, which each give a sum of their own.
class MemoryGradient : public GpuKernel<MemoryGradient> {
 public:
  StorageParam x_storage{"x_storage"};

  In<4> x{"x"};  // (channel, token, head, sample)
  ElementType x_type{"x_type"};
  Flag has_weights{"has_weights"};  // or they are all one
  In<4> weights{"weights"};         // (token, slot, head, sample), finite to a step's end
  Flag is_masked{"is_masked"};
  In<2, uint8_t> mask{"mask"};  // (token, sample)
  GeneratorInput<uint32_t> sample_steps{"sample_steps"};
  GeneratorInput<int32_t> part_steps{"part_steps"};
  Out<4> sums{"sums"};  // (channel, slot, head, part)

  void generate() {
    const Expr tokens = x.height();
    const Expr samples = x.dim(3).extent();
    const Expr step = Halide::cast<uint32_t>((chunk * part_steps) + (depth / tile_depth));
    const Expr which = Halide::cast<int>(step / sample_steps);
    const Expr in_sample = Halide::cast<int>(step % sample_steps);
    const Expr exists = which < samples && (in_sample * tile_depth) + (depth % tile_depth) < tokens;
    const Expr own = Halide::clamp(which, 0, samples - 1);
    const Expr padded = (Halide::clamp(in_sample, 0, (tokens - 1) / tile_depth) * tile_depth) +
                        (depth % tile_depth);
    const Expr token = Halide::min(padded, tokens - 1);
    const Expr is_live = only_if(is_masked, Halide::cast<int>(mask(token, own)), 1) != 0;
    const algorithm::PaddedProduct product(
        {only_if(has_weights, weights(padded, row, head, own), 1.0F), weights.height(),
         Storage::aligned_in_depth},
        {Halide::select(exists && is_live, x(column, token, head, own), 0.0F), x.width(),
         x_storage},
        {part_steps * tile_depth, 1, tile_depth, true}, {head, chunk});
    algorithm::Projection stages({product, 0.0F, Halide::cast<bool>(1), 0}, std::identity{});
    sums = stages.y;
    start_at_zero(x, weights, mask, sums);
    align_rows(weights);
    x_storage.value() == Storage::aligned_across ? align_rows(x) : allow_any_strides(x);
    allow_any_strides(sums);
    cuda().with_type("x", x_type).apply(stages);
  }
};

class AddRows : public GpuKernel<AddRows> {
 public:
  Halide::GeneratorParam<int> block_columns{"block_columns", 8};

  In<3> terms{"terms"};  // (column, row, sample)
  Flag has_before{"has_before"};
  In<2> before{"before"};  // as `after`, and may be the same memory
  Out<2> after{"after"};   // (column, sample)

  void generate() {
    const algorithm::Reduction sum =
        algorithm::sum_along("sum", repeat_last_column(terms), {row, terms.height()}, {column});
    const Func result =
        define("result", {column, sample},
               value(sum.total) + only_if(has_before, before(column, sample), 0.0F));
    after = result;
    start_at_zero(terms, before, after);
    cuda().down_columns(result, {sum}, block_columns);
  }
};

}  // namespace
}  // namespace extattn::kernels::gpu

namespace gpu = extattn::kernels::gpu;
HALIDE_REGISTER_GENERATOR(gpu::ColumnGradient, gpu_column_gradient)
HALIDE_REGISTER_GENERATOR(gpu::ScoreGradient, gpu_score_gradient)
HALIDE_REGISTER_GENERATOR(gpu::MemoryGradient, gpu_memory_gradient_channels_first)
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_memory_gradient, gpu_memory_gradient_channels_first,
                                {{"x_storage", "dense_across"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_memory_gradient_aligned, gpu_memory_gradient_channels_first,
                                {{"x_storage", "aligned_across"}})
HALIDE_REGISTER_GENERATOR(gpu::AddRows, gpu_add_rows)
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_add_few_rows, gpu_add_rows, {{"block_columns", "64"}})
