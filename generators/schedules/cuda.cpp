// Every block has the same number of threads, in one dimension, and each stage spreads its elements
// out to them in the way that suits the memory that it touches.
#include "generators/schedules/cuda.h"

#include <algorithm>
#include <cstdint>
#include <numbers>
#include <utility>

#include "generators/schedules/load_ahead.h"
#include "generators/schedules/partials.h"
#include "generators/schedules/resident_buffers.h"
#include "generators/schedules/thread_registers.h"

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

constexpr TailStrategy kGuard = TailStrategy::GuardWithIf;
constexpr TailStrategy kPadded = TailStrategy::RoundUp;

const Var block{"block"};
const Var thread{"thread"};
const Var lane{"lane"};
const Var part{"part"};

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

// Moves a tile between global memory and shared memory, where it is dense along `along` and its
// rows are padded by a vector. Warps lie along the axis that is dense in global memory. Where that
// is `across`, a thread moves a vector of the shared rows, so that it meets no bank twice.
Stage move_tile(Stage tile, const Var& along, int width, const Var& across, int height,
                bool is_dense_across) {
  if (!is_dense_across) {
    return spread(tile, along, std::min(width, kWarp), across, kPadded)
        .unroll(along)
        .unroll(across);
  }
  tile.split(along, along, lane, kVector, kPadded).reorder(lane, along, across);
  return spread(tile, across, std::min(height, kWarp), along, kPadded, width / kVector)
      .unroll(along)
      .unroll(across);
}

// The same in vectors, for a tile whose rows are aligned.
Stage spread_vectors(Stage tile, int width, const Var& across, TailStrategy tail) {
  tile.split(column, column, lane, kVector, kPadded).reorder(lane, column, across).vectorize(lane);
  return spread(tile, column, width / kVector, across, tail).unroll(column);
}

Func in_shared(Func func, const LoopLevel& level) {
  return func.compute_at(level).store_in(MemoryType::GPUShared);
}

// A value for each of `kept`, by the first `count` threads.
void one_for_each(Func values, const LoopLevel& level, const Var& kept, int count) {
  in_shared(std::move(values), level).bound_extent(kept, count).gpu_threads(kept);
}

// Brings one step's part of an operand into shared memory.
Func stage(Func operand, algorithm::Storage storage, const Var& axis, int width, int height,
           const LoopLevel& step) {
  Func staged = in_shared(operand.in(), step)
                    .bound_extent(axis, width)
                    .bound_storage(axis, width + kVector)
                    .bound_extent(depth, height);
  switch (storage) {
    case algorithm::Storage::dense_across:
      move_tile(staged, axis, width, depth, height, false);
      break;
    case algorithm::Storage::dense_in_depth:
      move_tile(staged, axis, width, depth, height, true).vectorize(lane);
      operand.compute_at(staged, depth).unroll(axis);
      break;
    case algorithm::Storage::aligned_across:
      spread_vectors(staged, width, depth, kPadded).unroll(depth);
      break;
    case algorithm::Storage::aligned_in_depth:
      staged.split(depth, depth, lane, kVector, kPadded).reorder(lane, depth, axis).unroll(lane);
      spread(staged, depth, std::min(height / kVector, 4), axis, kPadded, width)
          .unroll(depth)
          .unroll(axis);
      operand.compute_at(staged, depth)
          .reorder_storage(depth, axis)
          .align_bounds(depth, kVector)
          .vectorize(depth, kVector, kPadded);
      break;
  }
  return staged;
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
  // Several loads are then in flight at once.
  partial.update().reorder(dense, outer).unroll(outer, 4, kGuard).never_partition_all();
  if (lanes > 1) partial.vectorize(dense).update().vectorize(dense);
}

void row_softmax_in_block(const algorithm::RowSoftmax& stages, const LoopLevel& level, int tokens) {
  for (const Reduction& each : {stages.parts.highest, stages.parts.sum}) {
    reduce_in_block(each, level, column, tokens, Terms::in_aligned_rows);
  }
}

Expr exponential_by_instruction(const Expr& x) {
  using Halide::Internal::Call;
  return Call::make(Halide::Float(32), "llvm.nvvm.ex2.approx.ftz.f",
                    {x * std::numbers::log2e_v<float>}, Call::PureExtern);
}

}  // namespace

Cuda::Cuda(Halide::Pipeline pipeline, BlockTile tile)
    : pipeline_(std::move(pipeline)), tile_(tile) {}

// The axes after the inner ones are the grid's second and third.
void Cuda::make_grid(Func result, const Var& first, size_t inner_axes) {
  const std::vector<Var> axes = result.args();
  result.gpu_blocks(first);
  for (size_t i = inner_axes; i < axes.size(); ++i) result.gpu_blocks(axes[i]);
  if (pipeline_.custom_lowering_passes().empty())
    pipeline_.add_custom_lowering_pass(new ResidentBuffers);
}

algorithm::Exponential Cuda::exponential(const Halide::Target& target) {
  if (target.has_feature(Halide::Target::CUDA)) return exponential_by_instruction;
  return [](const Expr& x) { return Halide::exp(x); };
}

// `sums` is left in shared memory, a tile of features at a time. A thread holds a vector
// of tokens for a run of features, and the threads' vectors lie side by side.
void Cuda::multiply(const algorithm::Biased& stages, const LoopLevel& block) {
  const algorithm::PaddedProduct& product = stages.product;
  Func sums = stages.sums;
  const int token_threads = tile_.tokens / kVector;
  const int features = tile_.features * token_threads / kGpuThreads;
  const Var own_row{"own_row"};
  const auto own = [&](Stage stage) {
    stage.split(column, column, lane, kVector, kPadded)
        .split(row, row, own_row, features, kPadded)
        .reorder(lane, own_row, column, row);
    // Shared memory serves a vector load in half the time if neighbouring threads want the same.
    const Var pair{"pair"};
    const Var in_pair{"in_pair"};
    return stage.split(column, column, thread, token_threads, kPadded)
        .split(row, row, in_pair, 2, kPadded)
        .split(row, row, pair, kGpuThreads / token_threads / 2, kPadded)
        .reorder(column, row, in_pair, thread, pair)
        .fuse(in_pair, thread, thread)
        .fuse(thread, pair, thread)
        .gpu_threads(thread)
        .vectorize(lane)
        .unroll(own_row)
        .unroll(column);
  };

  const Var features_tile{"features_tile"};
  in_shared(sums, block)
      .bound_extent(column, tile_.tokens)
      .bound_storage(column, tile_.tokens + kVector)
      .split(row, features_tile, row, tile_.features, kPadded);
  own(sums).unroll(row);
  one_for_each(stages.bias, {sums, features_tile}, row, tile_.features);
  one_for_each(stages.is_live, block, column, tile_.tokens);

  Func total = product.total;
  total.compute_at(sums, features_tile)
      .store_in(MemoryType::Register)
      .bound_extent(column, tile_.tokens)
      .bound_extent(row, tile_.features);
  own(total).unroll(row);
  const RVar step{"step"};
  const RVar in_step{"in_step"};
  own(total.update()
          .split(product.domain.x, step, in_step, tile_.depth, kGuard)
          .reorder(column, row, step, product.domain.y))
      .reorder(lane, own_row, column, row, in_step, thread, step, product.domain.y)
      .unroll(row)
      .unroll(in_step)
      .never_partition_all();
  pipeline_.add_custom_lowering_pass(new ThreadRegisters(total.name()));

  const LoopLevel each_step{total, step};
  // Halide orders these by name, which puts the tokens last. That keeps what they read from shared
  // memory through the loop: Halide 21 frees it at its last use in the text, even inside a loop.
  Func weights =
      stage(product.weights, product.weights_storage, row, tile_.features, tile_.depth, each_step);
  const Func tokens =
      stage(product.tokens, product.tokens_storage, column, tile_.tokens, tile_.depth, each_step);
  Func own_weights = weights.in();
  own_weights.compute_at(total, in_step)
      .bound_extent(row, features)
      .vectorize(row, std::min(features, kVector))
      .unroll(row);
  pipeline_.add_custom_lowering_pass(new ThreadRegisters(own_weights.name()));
  pipeline_.add_custom_lowering_pass(
      new LoadAhead("." + step.name(), {tokens.name(), weights.name()}));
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
  const Halide::OutputImageParam layout = y.output_buffer();
  const bool is_dense_across =
      !Halide::Internal::is_const_one(layout.parameter().stride_constraint(0));
  move_tile(y, column, tile_.tokens, row, tile_.features, is_dense_across);
  if (is_dense_across) {
    y.unroll(lane);
    stages.biased.sums.in(y).compute_at(y, row).bound_extent(column, kVector).vectorize(column);
  }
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
  spread_vectors(logits.bound(column, 0, tile_.tokens), tile_.tokens, row, kGuard)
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
  reduce_in_block(stages.rows.unit_rows.squared_length, each_chunk, column, tile_.tokens,
                  Terms::in_aligned_rows);
  row_softmax_in_block(stages.rows.row_softmax, each_chunk, tile_.tokens);
  one_for_each(stages.rows.gain, each_chunk, column, tile_.tokens);
  one_for_each(stages.rows.offset, each_chunk, column, tile_.tokens);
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
