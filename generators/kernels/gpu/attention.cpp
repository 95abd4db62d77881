// The GPU's kernels of attention. Self-attention is External Attention's read-out with
// slot_softmax, whose slots are the keys and whose memory is the values.
#include <cstdint>
#include <functional>

#include "generators/algorithm/gate.h"
#include "generators/algorithm/self_attention.h"
#include "generators/kernels/gpu/final_kernel.h"

namespace extattn::kernels::gpu {
namespace {

using algorithm::chunk;
using algorithm::PaddedProduct;

class Weigh : public GpuKernel<Weigh> {
 public:
  StorageParam x_storage{"x_storage"};  // the keys are aligned if x is

  In<4> x{"x"};  // (channel, token, head, sample)
  ElementType x_type{"x_type"};
  In<4> keys{"keys"};  // (channel, slot, head, sample)
  Flag has_bias{"has_bias"};
  In<2> bias{"bias"};  // (slot, head)
  Flag is_masked{"is_masked"};
  In<2, uint8_t> mask{"mask"};  // (token, sample)
  Flag has_chosen{"has_chosen"};
  In<1, int64_t> chosen{"chosen"};
  GeneratorInput<int32_t> row_step{"row_step"};
  Out<5> logits{"logits"};  // (token, slot, chunk, head, sample), in whole chunks
  // (slot, chunk, head, sample), for every slot or for none
  GeneratorOutput<Buffer<void, 4>> sums{"sums", {Halide::Float(32), Halide::Float(32)}};

  void generate() {
    const Expr token = (chunk * tile_tokens) + column;
    const Expr slots = keys.height();
    const bool is_aligned = x_storage.value() == Storage::aligned_in_depth;
    const PaddedProduct product(
        {keys(depth, row, head, sample), slots,
         is_aligned ? Storage::aligned_in_depth : Storage::dense_in_depth},
        {x(depth, token, head, sample), x.height() - (chunk * tile_tokens), x_storage},
        {x.width(), 1, tile_depth}, {chunk, head, sample});
    const Expr row_bias = only_if(row < slots_in_use(has_chosen, chosen, slots),
                                  only_if(has_bias, bias(row, head), 0.0F), kNoLogit);
    algorithm::WeighChunks stages({product, row_bias, is_live(is_masked, mask, token), kNoLogit},
                                  {{row, slots}, {column, tile_tokens}}, row_step, exponential());
    logits = stages.kept_logits;
    sums = stages.kept_sums;
    start_at_zero(x, keys, bias, mask, chosen, logits);
    if (x_storage.value() == Storage::dense_across) allow_any_strides(x);
    if (is_aligned) align_rows(x);
    if (is_aligned) align_rows(keys);
    align_rows(logits);
    logits.dim(1).set_extent(slots);
    Halide::OutputImageParam peaks = stages.kept_sums.output_buffers()[0];
    peaks.dim(0).set_min(0);
    for (int axis = 1; axis < 4; ++axis)
      peaks.dim(axis).set_bounds(0, logits.dim(axis + 1).extent());
    cuda().with_type("x", x_type).apply(stages);
  }
};

class ColumnLogSumExp : public GpuKernel<ColumnLogSumExp> {
 public:
  Halide::GeneratorParam<int> block_slots{"block_slots", 8};

  In<3> peaks{"peaks"};  // (slot of any head, chunk, sample)
  In<3> totals{"totals"};
  GeneratorInput<float> floor{"floor"};
  Out<2> logsumexp{"logsumexp"};  // (slot of any head, sample)

  void generate() {
    const algorithm::ColumnLogSumExp stages(repeat_last_column(peaks), repeat_last_column(totals),
                                            peaks.height(), floor, exponential());
    logsumexp = stages.logsumexp;
    start_at_zero(peaks, totals, logsumexp);
    cuda().down_columns(stages.logsumexp, {stages.highest, stages.sum}, block_slots);
  }
};

class ReadOut : public FinalKernel<ReadOut> {
 public:
  StorageParam values_storage{"values_storage"};
  Halide::GeneratorParam<bool> dense_channels{"dense_channels", true};  // of y

  In<5> values{"values"};  // (slot, channel, segment, head, sample)
  Flag has_bias{"has_bias"};
  In<2> bias{"bias"};  // (channel, head)
  Flag is_masked{"is_masked"};
  In<2, uint8_t> mask{"mask"};  // (token, sample)
  ElementType y_type{"y_type"};
  Out<4> y{"y"};  // (token, channel, head, sample)

  void generate() {
    algorithm::FinalWeights weights = final_weights(segment + head, {segment, head, sample});
    const Expr slots = logits.height();
    const Expr exists = row < values.height();
    // With no step at all, this is a linear layer on the logits.
    const Func operand =
        define("operand", weights.weights.args(),
               Halide::select(has_logsumexp || ends_with_rows, value(weights.weights),
                              logits(column, row, segment + head, sample)) *
                   dropout_factor({column, sample}, column, segment + head));
    const PaddedProduct product(
        {values(depth, row, segment, head, sample), values.height(), values_storage},
        {algorithm::value_at(operand, row, depth), {}, Storage::aligned_across},
        {slots, values.dim(2).extent(), tile_depth}, {head, sample});
    algorithm::Projection stages({product, only_if(has_bias && exists, bias(row, head), 0.0F),
                                  is_live(is_masked, mask, column), 0},
                                 std::identity{});
    y = stages.y;
    start_at_zero(values, bias, mask, y);
    if (values_storage.value() == Storage::dense_across) make_channels_dense(values);
    if (values_storage.value() == Storage::aligned_in_depth) align_rows(values);
    if (dense_channels) make_channels_dense(y);
    cuda().with_type(stages.y.name(), y_type).apply(stages, weights);
  }
};

class CopyOut : public FinalKernel<CopyOut> {
 public:
  Out<4> attention{"attention"};  // (token, slot, head, sample)

  void generate() {
    algorithm::FinalWeights weights = final_weights(head, {head, sample});
    weights.weights =
        define("dropped", weights.weights.args(),
               value(weights.weights) * dropout_factor({column, sample}, column, head));
    attention = weights.weights;
    start_at_zero(attention);
    make_channels_dense(attention);
    cuda().apply(weights);
  }
};

class Similarity : public GpuKernel<Similarity> {
 public:
  In<4> queries{"queries"};  // (channel, query, head, sample)
  In<4> keys{"keys"};        // (channel, key, head, sample)
  GeneratorInput<float> scale{"scale"};
  Flag is_masked{"is_masked"};
  In<2, uint8_t> mask{"mask"};               // (key, sample)
  GeneratorInput<int32_t> offset{"offset"};  // the first key's index less the first query's
  GeneratorInput<int32_t> window{"window"};
  Out<4> logits{"logits"};  // (query, key, head, sample)

  void generate() {
    const PaddedProduct product({keys(depth, row, head, sample), keys.height()},
                                {queries(depth, column, head, sample) * scale, queries.height()},
                                {keys.width(), 1, tile_depth}, {head, sample});
    const Expr key_bias = Halide::select(is_live(is_masked, mask, row), 0.0F, kNoLogit);
    algorithm::Projection stages(
        {product, key_bias, Halide::cast<bool>(1), 0}, [&](const Expr& sum) {
          return algorithm::within_window(sum, offset + row - column, window);
        });
    logits = stages.y;
    start_at_zero(queries, keys, mask, logits);
    cuda().apply(stages);
  }
};

class CountTokens : public GpuKernel<CountTokens> {
 public:
  In<2, uint8_t> mask{"mask"};       // (token, sample)
  Out<2, int32_t> counts{"counts"};  // (one, sample)

  void generate() {
    const Func live = define("live", {column, row, sample},
                             Halide::cast<int>(is_live(Halide::cast<bool>(1), mask, row)));
    const algorithm::Reduction count =
        algorithm::sum_along("count", live, {row, mask.width()}, {column}, Halide::Int(32));
    const Func result = algorithm::copy_of("result", count.total);
    counts = result;
    start_at_zero(mask, counts);
    cuda().down_columns(result, {count}, 1);
  }
};

class GateTokens : public GpuKernel<GateTokens> {
 public:
  In<3> x{"x"};  // (channel, token, sample)
  ElementType x_type{"x_type"};
  In<1> weight{"weight"};
  Out<2, double> sums{"sums"};  // (token, sample)

  void generate() {
    const algorithm::Reduction sum = algorithm::sum_along(
        "sum", algorithm::gate_terms(with_axes(x, {column, row, sample}), weight(column)),
        {column, x.width()}, {row, x.height()}, Halide::Float(64));
    const Func result = algorithm::copy_of("result", sum.total);
    sums = result;
    start_at_zero(x, weight, sums);
    allow_any_strides(x);
    cuda().with_type("x", x_type).along_rows(result, {sum});
  }
};

class ChooseSlots : public GpuKernel<ChooseSlots> {
 public:
  Flag is_gated{"is_gated"};
  In<2, double> sums{"sums"};  // (token, sample)
  Flag has_bias{"has_bias"};
  In<1> bias{"bias"};
  Flag is_masked{"is_masked"};
  In<2, uint8_t> mask{"mask"};
  Flag has_active{"has_active"};
  In<1, int64_t> active{"active"};
  GeneratorInput<int32_t> slots{"slots"};
  Out<2, int64_t> chosen{"chosen"};  // (one, sample)

  void generate() {
    const auto sum_live = [&](const char* name, const Expr& term) {
      const Func terms =
          define(std::string(name) + "_terms", {column, row, sample},
                 only_if(is_live(is_masked, mask, row), term, Halide::cast(term.type(), 0)));
      return algorithm::sum_along(name, terms, {row, Halide::select(is_gated, sums.width(), 0)},
                                  {column}, term.type());
    };
    const algorithm::Reduction sum = sum_live("sum", sums(row, sample));
    const algorithm::Reduction count = sum_live("count", 1);
    const Expr gated = algorithm::gated_slots(value(sum.total), value(count.total),
                                              only_if(has_bias, bias(0), 0.0F), slots);
    const Func result = define("result", {column, sample},
                               Halide::cast<int64_t>(Halide::select(
                                   is_gated, gated, slots_in_use(has_active, active, slots))));
    chosen = result;
    start_at_zero(sums, bias, mask, active, chosen);
    cuda().down_columns(result, {sum, count}, 1);
  }
};

}  // namespace
}  // namespace extattn::kernels::gpu

HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Weigh, gpu_weigh)
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_weigh_strided, gpu_weigh, {{"x_storage", "dense_across"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_weigh_aligned, gpu_weigh, {{"x_storage", "aligned_in_depth"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::ColumnLogSumExp, gpu_column_logsumexp)
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_column_logsumexp_of_few_chunks, gpu_column_logsumexp,
                                {{"block_slots", "64"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::ReadOut, gpu_read_out)
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_read_out_channels_first, gpu_read_out,
                                {{"dense_channels", "false"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_read_out_values, gpu_read_out,
                                {{"values_storage", "dense_across"}})
HALIDE_REGISTER_GENERATOR_ALIAS(gpu_read_out_aligned, gpu_read_out,
                                {{"values_storage", "aligned_in_depth"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::CopyOut, gpu_copy_out)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::Similarity, gpu_similarity)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::CountTokens, gpu_count_tokens)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::GateTokens, gpu_gate_tokens)
HALIDE_REGISTER_GENERATOR(extattn::kernels::gpu::ChooseSlots, gpu_choose_slots)
