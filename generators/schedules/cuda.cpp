// Every block has the same number of threads, in one dimension, and each stage spreads its elements
// out to them in the way that suits the memory that it touches.
#include "generators/schedules/cuda.h"

#include <algorithm>
#include <cstdint>
#include <numbers>
#include <utility>

#include "generators/schedules/load_ahead.h"
#include "generators/schedules/loops.h"
#include "generators/schedules/partials.h"
#include "generators/schedules/resident_buffers.h"
#include "generators/schedules/tensor_cores.h"
#include "generators/schedules/thread_registers.h"
#include "generators/schedules/typed_buffer.h"
#include "generators/schedules/uniform_guards.h"

namespace extattn::schedules {
namespace {

using algorithm::column;
using algorithm::depth;
using algorithm::Reduction;
using algorithm::row;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::MemoryType;
using Halide::RVar;
using Halide::Stage;
using Halide::TailStrategy;
using Halide::Var;

constexpr int kWarp = 32;
constexpr int kVector = kGpuVector;

// A warp multiplies squares of this side. See tensor_cores.h.
constexpr int kUnit = 16;

const Var block{"block"};
const Var thread{"thread"};
const Var part{"part"};
const Var own_row{"own_row"};

// Gives the threads `minor_count` neighbours along one axis, and shares the other among the rest.
// The loops that are left keep their names, and lie inside the threads.
Stage spread(Stage stage, const Var& minor, int minor_count, const Var& major, TailStrategy tail,
             int most_major = kGpuThreads) {
  const Var minor_thread{"minor_thread"};
  const Var major_thread{"major_thread"};
  return stage.split(minor, minor, minor_thread, minor_count, tail)
      .split(major, major, major_thread, std::min(kGpuThreads / minor_count, most_major), tail)
      .reorder(minor, major, minor_thread, major_thread)
      .fuse(minor_thread, major_thread, thread)
      .gpu_threads(thread);
}

// The same in vectors along an axis of `width`, for a tile whose rows are aligned.
Stage spread_vectors(Stage tile, const Var& along, int width, const Var& across, TailStrategy tail,
                     int height = kGpuThreads) {
  tile.split(along, along, lane, kVector, kPadded).reorder(lane, along, across).vectorize(lane);
  return spread(tile, along, width / kVector, across, tail, height).unroll(along);
}

// Writes a product's tile from shared memory, where it is dense along the tokens. Warps lie along
// the axis that is dense in global memory. Where that is the features, a thread takes a vector of
// tokens, so that it meets no bank twice.
void write_tile(Func y, Func sums, const BlockTile& tile) {
  if (Halide::Internal::is_const_one(y.output_buffer().parameter().stride_constraint(0))) {
    spread(y, column, std::min(tile.tokens, kWarp), row, kPadded).unroll(column).unroll(row);
    return;
  }
  y.split(column, column, lane, kVector, kPadded).reorder(lane, column, row).unroll(lane);
  spread(y, row, std::min(tile.features, kWarp), column, kPadded, tile.tokens / kVector)
      .unroll(column)
      .unroll(row);
  sums.in(y).compute_at(y, row).bound_extent(column, kVector).vectorize(column);
}

Func in_shared(Func func, const LoopLevel& level) {
  return func.compute_at(level).store_in(MemoryType::GPUShared);
}

// A value for each of `kept`, by the first `count` threads.
void one_for_each(Func values, const LoopLevel& level, const Var& kept, int count) {
  in_shared(std::move(values), level).bound_extent(kept, count).gpu_threads(kept);
}

// Brings one step's part of an operand into shared memory, dense along the same axis as in global
// memory. With a vector of padding, a warp's loads of pairs meet no bank twice either way.
Func stage(Func operand, algorithm::Storage storage, const Var& axis, int width, int height,
           const LoopLevel& step) {
  using enum algorithm::Storage;
  Var along = axis;
  Var across = depth;
  if (storage == dense_in_depth || storage == aligned_in_depth) {
    std::swap(along, across);
    std::swap(width, height);
  }
  Func staged = in_shared(operand.in(), step)
                    .reorder_storage(along, across)
                    .bound_extent(along, width)
                    .bound_storage(along, width + kVector)
                    .bound_extent(across, height);
  if (storage == aligned_across || storage == aligned_in_depth) {
    spread_vectors(staged, along, width, across, kPadded, height).unroll(across);
  } else {
    spread(staged, along, std::min(width, kWarp), across, kPadded).unroll(along).unroll(across);
  }
  return staged;
}

// The warps share a tile's units so that each has about a square, which needs the fewest loads.
Stage spread_units(Stage stage, const BlockTile& tile) {
  int across = 1;
  int down = 1;
  for (int warps = 1; warps < kGpuThreads / kWarp; warps *= 2) {
    const int width = tile.tokens / across;
    const int height = tile.features / down;
    if (std::max(width, height) > kUnit) (width >= height ? across : down) *= 2;
  }
  const Var group{"group"};
  const Var warp_across{"warp_across"};
  const Var warp_down{"warp_down"};
  return stage.split(column, column, lane, kVector, kPadded)
      .split(column, column, thread, kUnit / kVector, kPadded)
      .split(column, column, warp_across, across, kPadded)
      .split(row, row, own_row, 2, kPadded)
      .split(row, row, group, kUnit / 2, kPadded)
      .split(row, row, warp_down, down, kPadded)
      .reorder(lane, own_row, column, row, thread, group, warp_across, warp_down)
      .fuse(thread, group, thread)
      .fuse(thread, warp_across, thread)
      .fuse(thread, warp_down, thread)
      .gpu_threads(thread)
      .vectorize(lane)
      .unroll(own_row)
      .unroll(column)
      .unroll(row);
}

// The most with which four, three or two blocks share a multiprocessor's 65,536. A thread holds its
// sums twice, and the next step's operands.
int registers_for(const BlockTile& tile) {
  const int held =
      ((2 * tile.tokens * tile.features) + ((tile.tokens + tile.features) * tile.depth)) /
      kGpuThreads;
  if (held <= 36) return 128;
  return held <= 84 ? 168 : 255;
}

// Where the terms of a reduction lie.
enum class Terms : std::uint8_t { anywhere, in_aligned_rows };

// Reduces `count` of `kept`. The threads that are left over take parts of each.
void reduce_in_block(const Reduction& reduction, const LoopLevel& level, const Var& kept, int count,
                     Terms terms) {
  const RVar outer{"outer"};
  const RVar inner{"inner"};
  const int lanes = terms == Terms::in_aligned_rows ? kVector : 1;
  const int parts = kGpuThreads * lanes / count;
  Func total = reduction.total;
  Func result = total.in();
  one_for_each(result, level, kept, count);
  total.compute_at(result, kept);
  Func partial = split_into_partials(reduction, parts, outer, inner, part);
  total.update().unroll(inner);

  Func stored = in_shared(partial.in(), level)
                    .reorder_storage(kept, part)
                    .bound_extent(kept, count)
                    .bound_extent(part, parts);
  const Var& dense = kept.same_as(column) ? kept : part;
  stored.split(dense, dense, lane, lanes, kPadded).reorder(lane, kept, part).unroll(lane);
  if (terms == Terms::anywhere && dense.same_as(part)) {
    spread(stored, part, parts, kept, kPadded);
    partial.compute_at(stored, part);
  } else {
    spread(stored, kept, kept.same_as(column) ? count / lanes : count, part, kPadded);
    partial.compute_at(stored, kept);
  }
  // Several loads are then in flight at once, in all but the last rounds, which have guards.
  partial.update().reorder(dense, outer).unroll(outer, 4, kGuard).never_partition_all();
  if (kept.same_as(column)) partial.update().partition(outer, Halide::Partition::Auto);
  if (lanes > 1) partial.vectorize(dense).update().vectorize(dense);
}

void row_softmax_in_block(const algorithm::RowSoftmax& stages, const LoopLevel& level, int tokens) {
  for (const Reduction& each : {stages.parts.highest, stages.parts.sum}) {
    reduce_in_block(each, level, column, tokens, Terms::in_aligned_rows);
  }
}

void row_step_in_block(const algorithm::RowStep& stages, const LoopLevel& level, int tokens) {
  reduce_in_block(stages.unit_rows.squared_length, level, column, tokens, Terms::in_aligned_rows);
  row_softmax_in_block(stages.row_softmax, level, tokens);
  one_for_each(stages.gain, level, column, tokens);
  one_for_each(stages.offset, level, column, tokens);
}

void last_step_in_block(const algorithm::ChunkGradients& stages, const LoopLevel& level,
                        int tokens) {
  row_step_in_block(stages.again.rows, level, tokens);
  row_softmax_in_block(stages.last.row_softmax, level, tokens);
  one_for_each(stages.last.factor, level, column, tokens);
  reduce_in_block(stages.last.row_sum, level, column, tokens, Terms::in_aligned_rows);
  one_for_each(stages.last.row_mean, level, column, tokens);
}

Expr exponential_by_instruction(const Expr& x) {
  using Halide::Internal::Call;
  return Call::make(Halide::Float(32), "llvm.nvvm.ex2.approx.ftz.f",
                    {x * std::numbers::log2e_v<float>}, Call::PureExtern);
}

// The axes after the inner ones are the grid's second and third.
void make_grid(Func result, const Var& first, size_t inner_axes) {
  const std::vector<Var> axes = result.args();
  result.gpu_blocks(first);
  for (size_t i = inner_axes; i < axes.size(); ++i) result.gpu_blocks(axes[i]);
}

}  // namespace

Cuda::Cuda(Halide::Pipeline pipeline, const Halide::Target& target, BlockTile tile)
    : pipeline_(std::move(pipeline)), target_(target), tile_(tile) {
  pipeline_.add_custom_lowering_pass(new ResidentBuffers);
  pipeline_.add_custom_lowering_pass(new UniformGuards);
}

Cuda& Cuda::with_type(const std::string& buffer, const Expr& type) {
  pipeline_.add_custom_lowering_pass(
      new TypedBuffer(buffer, type, target_.has_feature(Halide::Target::CUDA)));
  return *this;
}

algorithm::Exponential Cuda::exponential(const Halide::Target& target) {
  if (target.has_feature(Halide::Target::CUDA)) return exponential_by_instruction;
  return [](const Expr& x) { return Halide::exp(x); };
}

// `sums` is left in shared memory, a tile of features at a time.
void Cuda::multiply(const algorithm::Biased& stages, const LoopLevel& block) {
  const algorithm::PaddedProduct& product = stages.product;
  Func sums = stages.sums;
  const Var features_tile{"features_tile"};
  in_shared(sums, block)
      .bound_extent(column, tile_.tokens)
      .bound_storage(column, tile_.tokens + kVector)
      .split(row, features_tile, row, tile_.features, kPadded);
  spread_units(sums, tile_);
  one_for_each(stages.bias, {sums, features_tile}, row, tile_.features);
  one_for_each(stages.is_live, block, column, tile_.tokens);

  Func total = product.total;
  total.compute_at(sums, features_tile)
      .store_in(MemoryType::Register)
      .bound_extent(column, tile_.tokens)
      .bound_extent(row, tile_.features);
  spread_units(total, tile_);
  const RVar step{"step"};
  const RVar in_step{"in_step"};
  spread_units(total.update()
                   .split(product.domain.x, step, in_step, tile_.depth, kGuard)
                   .reorder(column, row, step, product.domain.y),
               tile_)
      .reorder(lane, own_row, column, row, in_step, thread, step, product.domain.y)
      .never_partition_all();
  pipeline_.add_custom_lowering_pass(new ThreadRegisters(total.name()));

  const LoopLevel each_step{total, step};
  // Halide orders these by name, which puts the tokens last. That keeps what they read from shared
  // memory through the loop: Halide 21 frees it at its last use in the text, even inside a loop.
  const Func weights =
      stage(product.weights, product.weights_storage, row, tile_.features, tile_.depth, each_step);
  const Func tokens =
      stage(product.tokens, product.tokens_storage, column, tile_.tokens, tile_.depth, each_step);
  pipeline_.add_custom_lowering_pass(
      new LoadAhead("." + step.name(), {tokens.name(), weights.name()}));
  if (!target_.has_feature(Halide::Target::CUDA)) return;
  pipeline_.add_custom_lowering_pass(new TensorCores("." + in_step.name()));
  pipeline_.add_custom_lowering_pass(new ptx::Instructions(target_, registers_for(tile_)));
}

void Cuda::apply(algorithm::Projection& stages) {
  Func y = stages.y;
  const Var token_tile{"token_tile"};
  const Var feature_tile{"feature_tile"};
  // Blocks that read the same tokens run together.
  y.split(column, token_tile, column, tile_.tokens, kGuard)
      .split(row, feature_tile, row, tile_.features, kGuard)
      .reorder(column, row, feature_tile, token_tile)
      .fuse(feature_tile, token_tile, block)
      .never_partition_all();
  make_grid(y, block, 2);
  write_tile(y, stages.biased.sums, tile_);
  stages.biased.sums.bound_extent(row, tile_.features);
  multiply(stages.biased, {y, block});
}

void Cuda::apply(algorithm::Projection& stages, algorithm::FinalWeights& operand) {
  apply(stages);
  const LoopLevel each_segment{stages.biased.product.total, stages.biased.product.domain.y};
  row_softmax_in_block(operand.row_softmax, each_segment, tile_.tokens);
  one_for_each(operand.logsumexp, each_segment, column, tile_.tokens);
}

void Cuda::apply(algorithm::WeighChunks& stages) {
  Func logits = stages.kept_logits;
  const LoopLevel each_chunk{stages.kept_sums, algorithm::chunk};
  spread_vectors(logits.bound(column, 0, tile_.tokens), column, tile_.tokens, row, kGuard)
      .unroll(row, 4, kGuard)
      .never_partition_all();
  make_grid(logits, algorithm::chunk, 3);
  Func sums = stages.kept_sums;
  sums.split(row, row, thread, tile_.features, kGuard).gpu_threads(thread).never_partition_all();
  make_grid(sums, algorithm::chunk, 2);
  // Writing the logits last keeps `gain` and `offset` through the loop over the slots, as in
  // `multiply`.
  logits.compute_with(sums, algorithm::chunk);

  multiply(stages.scores, each_chunk);
  row_step_in_block(stages.rows, each_chunk, tile_.tokens);
  for (const Reduction& each : {stages.columns.highest, stages.columns.sum}) {
    reduce_in_block(each, {sums, row}, row, tile_.features, Terms::in_aligned_rows);
  }
}

void Cuda::apply(algorithm::FinalWeights& stages) {
  Func result = stages.weights;
  result.split(column, block, column, kWarp, kGuard).reorder(column, row, block);
  spread(result, row, 16, column, kGuard);
  make_grid(result, block, 2);
  row_softmax_in_block(stages.row_softmax, {result, block}, kWarp);
  one_for_each(stages.logsumexp, {result, block}, column, kWarp);
}

void Cuda::apply(algorithm::ChunkGradients& stages, Func column_sums) const {
  const LoopLevel each_chunk{column_sums, algorithm::chunk};
  column_sums.split(row, row, thread, kGpuThreads, kGuard).reorder(row, thread).gpu_threads(thread);
  make_grid(column_sums.never_partition_all(), algorithm::chunk, 2);
  last_step_in_block(stages, each_chunk, tile_.tokens);

  // A thread adds up a vector of each of its rows, and then one thread adds a row's results.
  const Reduction& sum = stages.last.column_sum;
  const int vectors = tile_.tokens / kVector;
  const RVar outer{"outer"};
  const RVar inner{"inner"};
  Func total = sum.total;
  Func partial = total.update().split(sum.domain.x, outer, inner, kVector).rfactor(outer, part);
  total.compute_at(column_sums, row).update().unroll(outer);
  Func stored = in_shared(partial.in(), each_chunk)
                    .reorder_storage(part, row)
                    .bound(part, 0, vectors)
                    .bound_storage(part, vectors + 1);
  spread(stored, part, vectors, row, kGuard).unroll(part).unroll(row, 2, kGuard);
  partial.compute_at(stored, part).update().unroll(inner);
  stages.last.gradient.compute_at(stored, part).vectorize(column, kVector, kPadded);
}

void Cuda::apply(algorithm::ChunkGradients& stages, algorithm::FirstStepGradient& first,
                 Func results) const {
  const LoopLevel each_chunk{results, algorithm::chunk};
  spread_vectors(results.bound(column, 0, tile_.tokens), column, tile_.tokens, row, kGuard)
      .unroll(row, 2, kGuard);
  make_grid(results, algorithm::chunk, 3);
  last_step_in_block(stages, each_chunk, tile_.tokens);
  reduce_in_block(first.along_row, each_chunk, column, tile_.tokens, Terms::in_aligned_rows);
}

void Cuda::apply(algorithm::RankTokens& stages) {
  for (Func each :
       {stages.counts, stages.before_group, stages.rank, stages.source, stages.is_filled}) {
    make_grid(each.split(column, block, thread, kGpuThreads, kGuard).gpu_threads(thread), block, 1);
  }
  stages.counts.update()
      .gpu_tile(column, block, thread, kGpuThreads, kGuard)
      .gpu_blocks(algorithm::sample);
  stages.before_group.update().gpu_blocks(algorithm::sample);
  const RVar tokens_block{"tokens_block"};
  const RVar token{"token"};
  // No two tokens have the same rank.
  stages.source.update()
      .allow_race_conditions()
      .gpu_tile(stages.all_tokens.x, tokens_block, token, kGpuThreads, kGuard)
      .gpu_blocks(algorithm::sample);
}

void Cuda::along_rows(Func result, const Reductions& reductions) {
  constexpr int rows = kGpuThreads / kWarp;
  const bool has_columns = result.args().front().same_as(column);
  result.split(row, block, row, rows, kGuard);
  if (has_columns) {
    spread(result, column, kWarp, row, kGuard);
  } else {
    result.gpu_threads(row);
  }
  make_grid(result, block, has_columns ? 2 : 1);
  for (const Reduction& each : reductions)
    reduce_in_block(each, {result, block}, row, rows, Terms::anywhere);
}

void Cuda::down_columns(Func result, const Reductions& reductions, int columns) {
  result.split(column, block, thread, columns, kGuard).gpu_threads(thread);
  make_grid(result, block, 1);
  for (const Reduction& each : reductions) {
    reduce_in_block(each, {result, block}, column, columns, Terms::anywhere);
  }
}

void Cuda::each_element(Func result) {
  const Var element{"element"};
  result.fuse(column, row, element)
      .split(element, block, thread, kGpuThreads, kGuard)
      .gpu_threads(thread);
  make_grid(result.never_partition_all(), block, 2);
}

}  // namespace extattn::schedules
