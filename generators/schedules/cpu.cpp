#include "generators/schedules/cpu.h"

#include <bit>

#include "generators/schedules/partials.h"

namespace extattn::schedules {
namespace {

using algorithm::colour;
using algorithm::column;
using algorithm::Product;
using algorithm::Reduction;
using algorithm::row;
using Halide::Func;
using Halide::MemoryType;
using Halide::RVar;
using Halide::Stage;
using Halide::TailStrategy;
using Halide::Var;

const Var lane{"lane"};          // a column within a tile or vector
const Var tile_row{"tile_row"};  // a row within a tile or group

constexpr TailStrategy kGuard = TailStrategy::GuardWithIf;
// For buffers that the runtime pads to whole panels.
constexpr TailStrategy kPadded = TailStrategy::RoundUp;

// LLVM takes a vector apart unless its width is a power of two, so 48 columns become 3 x 16.
Stage vectorise(Stage stage, const Var& var, int width) {
  const Var piece{"piece"};
  const int piece_width = 1 << std::countr_zero(static_cast<unsigned>(width));
  return stage.split(var, var, piece, piece_width, kPadded).vectorize(piece).unroll(var);
}

void in_registers(const Func& result, const Reduction& reduction, int width, TailStrategy tail) {
  Func total = reduction.total;
  total.compute_at(result, column).bound_storage(column, width).vectorize(column, width, tail);
  total.update().vectorize(column, width, tail).reorder(column, reduction.domain.x);
}

// Reduces down `width` columns at once.
void down_columns(Func result, const Reduction& reduction, int width, TailStrategy tail) {
  vectorise(result.split(column, column, lane, width, tail), lane, width);
  in_registers(result, reduction, width, tail);
}

}  // namespace

void CpuSchedule::apply(algorithm::Narrow& stages) const {
  for (size_t i = 0; i < stages.found.size(); ++i)
    reduce(for_each_token(stages.found[i]), stages.extremes[i]);
  const Var line = stages.step.args()[0];
  stages.step.vectorize(line, lanes_, kPadded);
  if (stages.sum.total.defined()) {
    reduce(stages.offset, stages.sum);
  } else {
    stages.offset.vectorize(line, lanes_, kPadded);
  }
  if (stages.inverse_step.defined())
    for_each_token(stages.inverse_step).vectorize(line, lanes_, kPadded);
  if (line.same_as(row)) {
    stages.narrow.vectorize(column, 2 * lanes_, kGuard);
  } else {
    stages.narrow.vectorize(column, lanes_, kPadded).never_partition({row});
  }
}

void CpuSchedule::apply(algorithm::WeightSizes& stages) const {
  down_columns(stages.of_column, stages.column_sum, 2 * lanes_, kGuard);
  along_each_row(stages.of_row, stages.sums[0]);
  along_each_row(stages.of_step, stages.sums[1]);
}

void CpuSchedule::apply(algorithm::TokenPairs& stages) const {
  along_each_row(stages.variance, stages.reductions[0]);
  along_each_row(stages.squared_length, stages.reductions[1]);
  along_each_row(stages.largest, stages.reductions[2]);
}

void CpuSchedule::apply(algorithm::LineSummary& stages) const {
  reduce(stages.result, stages.reduction);
}

void CpuSchedule::apply(algorithm::Pack& stages) const {
  transpose(stages.packed, stages.source, kPadded, kGuard);
}

void CpuSchedule::apply(algorithm::Copy& stages) const {
  stages.copied.vectorize(column, lanes_, kGuard);
}

void CpuSchedule::apply(algorithm::Transpose& stages) const {
  transpose(stages.transposed, stages.source, kGuard, kGuard);
}

void CpuSchedule::apply(algorithm::UnitShares& stages) const {
  reduce(for_each_token(stages.rows.inverse_length), stages.rows.squared_length);
  sweep(stages.shares);
  reduce(stages.total, stages.sum);
}

void CpuSchedule::apply(algorithm::Shares& stages) const {
  reduce(stages.peak, stages.highest);
  sweep(stages.shares);
  reduce(stages.total, stages.sum);
}

void CpuSchedule::apply(algorithm::RowSoftmax& stages) const {
  for_each_token(stages.parts.peak);
  for_each_token(stages.parts.total);
  apply(stages.parts);
  for (const Func& each : {stages.inverse_total, stages.level}) {
    for_each_token(each).vectorize(each.args()[0], lanes_, kPadded);
  }
  sweep(stages.weights);
  sweep(stages.log_weights);
}

void CpuSchedule::apply(algorithm::ColumnLevels& stages) const {
  down_columns(stages.level, stages.sum, lanes_, kPadded);
  if (stages.highest.total.defined()) in_registers(stages.level, stages.highest, lanes_, kPadded);
}

void CpuSchedule::apply(algorithm::Rescale& stages) const {
  stages.factor.vectorize(column, lanes_, kPadded);
  sweep(stages.scaled);
}

void CpuSchedule::apply(algorithm::RescaleAndDivide& stages) const {
  stages.columns.factor.vectorize(column, lanes_, kPadded);
  reduce(for_each_token(stages.inverse_total), stages.sum);
  sweep(stages.weights);
}

void CpuSchedule::apply(algorithm::Gate& stages) const {
  const RVar vector{"vector"};
  const RVar element{"element"};
  Func partial = deal_into_partials(stages.sum, 2 * lanes_, vector, element, lane);
  stages.sum.total.compute_root();
  partial.compute_root().vectorize(lane).update().reorder(lane, vector).vectorize(lane);
}

void CpuSchedule::apply(algorithm::SplitFrequencies& stages) const {
  for (Func part : {stages.low, stages.high}) {
    part.vectorize(column, lanes_, kGuard).never_partition({row});
  }
  stages.low.specialize(stages.is_over(LowPass::tokens));
  stages.low.specialize(stages.is_over(LowPass::channels));
}

void CpuSchedule::apply(algorithm::Attend& stages) const {
  tile(stages.scores, stages.similarity, kPadded);
  down_columns(stages.after.peak, stages.highest, tile_.columns, kPadded);
  vectorise(stages.decay.compute_root(), column, tile_.columns);
  vectorise(stages.weights, column, tile_.columns);
  down_columns(stages.after.total, stages.weight_sum, tile_.columns, kPadded);
  if (Func narrow = stages.narrow_weights; narrow.defined()) {
    const Var place = narrow.args()[0];
    narrow.compute_root()
        .store_in(MemoryType::Stack)
        .bound_storage(row, kKeyBlock / stages.weighted_values.group)
        .bound(column, 0, tile_.columns)
        .vectorize(place)
        .never_partition({row});
    narrow.split(column, column, lane, lanes_, kPadded).vectorize(lane).unroll(column);
  }
  tile(stages.after.mix, stages.weighted_values, kPadded);
  for (Func stage :
       {stages.scores, stages.after.peak, stages.weights, stages.after.total, stages.after.mix}) {
    stage.bound(column, 0, tile_.columns);
  }
  stages.scores.specialize(stages.is_banded);
}

void CpuSchedule::apply(algorithm::FinishAttention& stages) const {
  transpose(stages.attended, stages.mean, kGuard, kGuard);
  stages.inverse_total.compute_at(stages.attended, row)
      .bound_storage(column, lanes_)
      .vectorize(column, lanes_, kPadded);
}

void CpuSchedule::apply(algorithm::Affine& stages) const {
  tile(stages.y, stages.product, kGuard);
  const algorithm::Epilogue& epilogue = stages.epilogue;
  const auto for_residuals = [&](Stage stage) {
    stage.specialize(needs_.residuals ? epilogue.has_residual : !epilogue.has_residual);
    if (!needs_.residuals) stage.specialize_fail("no residual");
  };
  if (Halide::Internal::is_const(epilogue.activation)) {
    for_residuals(stages.y);
    return;
  }
  for (const Activation choice : {Activation::gelu, Activation::relu, Activation::none}) {
    if (needs_.activations || choice == Activation::none)
      for_residuals(stages.y.specialize(epilogue.applies(choice)));
  }
  stages.y.specialize_fail("unknown activation");
}

// A tile has as many sums as a vector has lanes, so that one tree of shuffles adds them all up.
void CpuSchedule::apply(algorithm::DotProducts& stages) const {
  const int tokens = 4;
  const int features = lanes_ / tokens;
  const RVar vector{"vector"};
  const RVar element{"element"};
  const Var token{"token"};
  stages.y.split(column, column, token, tokens, kPadded)
      .split(row, row, tile_row, features, kGuard)
      .reorder(token, tile_row, row, column)
      .vectorize(token)
      .unroll(tile_row)
      .never_partition_all();
  Func partial = deal_into_partials(stages.dot, lanes_, vector, element, lane);
  partial.compute_at(stages.y, row)
      .reorder_storage(lane, column, row)
      .vectorize(lane)
      .unroll(column)
      .unroll(row);
  partial.update().reorder(lane, column, row, vector).vectorize(lane).unroll(column).unroll(row);
  Func total = stages.dot.total;
  total.compute_at(stages.y, row).bound_extent(row, features).vectorize(column).vectorize(row);
  total.update().atomic().vectorize(element).vectorize(column).vectorize(row);
}

void CpuSchedule::apply(algorithm::Rotate& stages) const {
  stages.rotated.bound(stages.part, 0, stages.parts)
      .reorder(stages.part, column, row)
      .unroll(stages.part)
      .vectorize(column, lanes_, TailStrategy::ShiftInwards);
}

void CpuSchedule::apply(algorithm::LayerNorm& stages) const {
  stages.y.split(row, row, tile_row, kChunkTokens, kGuard)
      .vectorize(column, lanes_, kGuard)
      .never_partition({row, tile_row});
  along_rows(stages.mean.compute_at(stages.y, row).bound_storage(row, kChunkTokens), stages.sum);
  along_rows(stages.inverse_deviation.compute_at(stages.y, row).bound_storage(row, kChunkTokens),
             stages.squared_deviation);
}

void CpuSchedule::apply(algorithm::MeanPool& stages) const {
  down_columns(stages.y, stages.sum, 2 * lanes_, kGuard);
}

// One short row for each image, so it stays scalar.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): all are called alike.
void CpuSchedule::apply(algorithm::Softmax& stages) const {
  stages.peak.total.compute_root();
  stages.sum.total.compute_root();
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): all are called alike.
void CpuSchedule::apply(algorithm::FilterAlongX& stages) const {
  // Taps and colours together fill the vectors, so the loads are dense.
  const RVar group{"group"};
  const RVar tap{"tap"};
  stages.filtered.bound(colour, 0, kColours).unroll(colour);
  stages.sum.total.compute_at(stages.filtered, column).unroll(colour);
  Func partial = stages.sum.total.update()
                     .split(stages.sum.domain.x, group, tap, kFilterTapGroup, kGuard)
                     .rfactor(tap, lane);
  partial.compute_at(stages.filtered, column)
      .reorder_storage(colour, lane, column, row)
      .vectorize(colour)
      .vectorize(lane);
  partial.update().reorder(colour, lane, group).vectorize(colour).vectorize(lane);
  stages.sum.total.update().reorder(tap, colour).atomic().vectorize(tap).unroll(colour);
}

void CpuSchedule::apply(algorithm::FilterAlongY& stages) const {
  down_columns(stages.filtered, stages.sum, 2 * lanes_, kGuard);
}

void CpuSchedule::apply(algorithm::Standardise& stages) const {
  stages.y.bound(colour, 0, kColours).unroll(colour).vectorize(column, lanes_, kGuard);
}

// A value for each token of a chunk.
Func CpuSchedule::for_each_token(Func values) const {
  return values.compute_root().bound_storage(values.args()[0], needs_.chunk_tokens);
}

// The one register tile. A panel stays in cache while the rows stream past it.
void CpuSchedule::tile(Func result, const Product& product, TailStrategy column_tail) const {
  result.split(column, column, lane, tile_.columns, column_tail)
      .split(row, row, tile_row, tile_.rows, kGuard)
      .reorder(lane, tile_row, row, column)
      .unroll(tile_row)
      .never_partition({row});
  vectorise(result, lane, tile_.columns);

  Func total = product.total;
  total.compute_at(result, row)
      .store_in(MemoryType::Register)
      .bound_extent(column, tile_.columns)
      .bound_extent(row, tile_.rows)
      .unroll(row);
  vectorise(total, column, tile_.columns);
  const Halide::RDom& k = product.domain;
  Stage update = total.update().reorder(k.x, column, row, k.y, k.z).unroll(row);
  vectorise(product.group == 1 ? update.unroll(k.x) : update.atomic().vectorize(k.x), column,
            tile_.columns);
}

// Every element of a chunk, a strip of columns at a time.
void CpuSchedule::sweep(Func matrix) const {
  matrix.split(column, column, lane, lanes_, kPadded)
      .reorder(lane, row, column)
      .vectorize(lane)
      .unroll(row, 4, kGuard);
}

void CpuSchedule::reduce(const Func& result, const Reduction& reduction) const {
  if (result.args()[0].same_as(row)) {
    along_rows(result, reduction);
  } else {
    down_strips(result, reduction);
  }
}

// One vector of columns at a time. Four rows are under way at once, to hide the operation's
// latency.
void CpuSchedule::down_strips(Func result, const Reduction& reduction) const {
  const RVar round{"round"};
  const RVar each{"each"};
  result.vectorize(column, lanes_, kPadded);
  Func partial = deal_into_partials(reduction, 4, round, each, tile_row);
  partial.compute_at(result, column).vectorize(column).unroll(tile_row);
  partial.update().reorder(column, tile_row, round).vectorize(column).unroll(tile_row);
  Func total = reduction.total;
  total.compute_at(result, column).vectorize(column).update().vectorize(column).unroll(each);
}

// Reduces along a vector's worth of rows: lane by lane at first, then across the lanes of all
// those rows in one tree of shuffles.
void CpuSchedule::along_rows(Func result, const Reduction& reduction) const {
  const RVar vector{"vector"};
  const RVar element{"element"};
  result.vectorize(row, lanes_, kPadded);
  Func total = reduction.total;
  Func partial = deal_into_partials(reduction, lanes_, vector, element, lane);
  partial.compute_at(result, row).reorder_storage(lane, row).vectorize(lane).unroll(row);
  partial.update().reorder(lane, row, vector).vectorize(lane).unroll(row);
  total.compute_at(result, row).vectorize(row);
  total.update().atomic().vectorize(element).vectorize(row);
}

// The same for one row at a time, where there are too few to fill a vector.
void CpuSchedule::along_each_row(const Func& result, const Reduction& reduction) const {
  const RVar vector{"vector"};
  const RVar element{"element"};
  Func total = reduction.total;
  Func partial = deal_into_partials(reduction, 2 * lanes_, vector, element, lane);
  partial.compute_at(result, row).reorder_storage(lane, row).vectorize(lane);
  partial.update().reorder(lane, vector).vectorize(lane);
  total.compute_at(result, row).update().atomic().vectorize(element);
}

// Transposes square blocks in registers.
void CpuSchedule::transpose(Func result, Func source, TailStrategy column_tail,
                            TailStrategy row_tail) const {
  result.split(column, column, lane, lanes_, column_tail)
      .split(row, row, tile_row, lanes_, row_tail)
      .reorder(lane, tile_row, row, column)
      .vectorize(lane)
      .unroll(tile_row);
  source.compute_at(result, row)
      .bound_storage(column, lanes_)
      .vectorize(column, lanes_, kGuard)
      .bound_extent(row, lanes_)
      .unroll(row);
  source.in()
      .compute_at(result, row)
      .reorder_storage(row, column)
      .bound_extent(row, lanes_)
      .bound_storage(column, lanes_)
      .vectorize(column, lanes_, kPadded)
      .unroll(row);
}

}  // namespace extattn::schedules
