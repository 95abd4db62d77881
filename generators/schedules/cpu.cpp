#include "generators/schedules/cpu.h"

#include <bit>

#include "generators/schedules/loops.h"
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

void CpuSchedule::apply(algorithm::QuantiseImage& stages) const {
  if (stages.largest.total.defined()) over_all(stages.largest);
  stages.values.vectorize(column, 2 * lanes_, kGuard);
}

void CpuSchedule::apply(algorithm::ToBfloats& stages) const {
  if (stages.words.type().bits() == 32) {
    stages.words.vectorize(column, lanes_, kPadded);
  } else {
    stages.words.vectorize(column, 2 * lanes_, kGuard);
  }
}

void CpuSchedule::apply(algorithm::WeightSizes& stages) const {
  down_columns(stages.of_column, stages.column_sum, 2 * lanes_, kGuard);
  along_each_row(stages.of_row, stages.sums[0]);
  along_each_row(stages.of_scale, stages.sums[1]);
}

void CpuSchedule::apply(algorithm::Transpose& stages) const {
  transpose(stages.transposed, stages.source);
}

void CpuSchedule::apply(algorithm::Gate& stages) const { over_all(stages.sum); }

void CpuSchedule::apply(algorithm::SplitFrequencies& stages) const {
  for (Func part : {stages.low, stages.high}) {
    part.vectorize(column, lanes_, kGuard).never_partition({row});
  }
  stages.low.specialize(stages.is_over(LowPass::tokens));
  stages.low.specialize(stages.is_over(LowPass::channels));
}

void CpuSchedule::apply(algorithm::Attend& stages) const {
  tile(stages.scores, stages.similarity);
  down_columns(stages.after.peak, stages.highest, tile_columns(), kPadded);
  vectorise(stages.decay.compute_root(), column, tile_columns());
  vectorise(stages.weights, column, tile_columns());
  down_columns(stages.after.total, stages.weight_sum, tile_columns(), kPadded);
  if (Func words = stages.bfloat_weights; words.defined()) {
    const Var place = words.args()[0];
    words.compute_root()
        .store_in(MemoryType::Stack)
        .bound_storage(row, kKeyBlock / stages.weighted_values.group)
        .bound(column, 0, tile_columns())
        .vectorize(place)
        .never_partition({row});
    words.split(column, column, lane, lanes_, kPadded).vectorize(lane).unroll(column);
  }
  tile(stages.after.mix, stages.weighted_values);
  for (Func stage :
       {stages.scores, stages.after.peak, stages.weights, stages.after.total, stages.after.mix}) {
    stage.bound(column, 0, tile_columns());
  }
  stages.scores.specialize(stages.is_banded);
}

void CpuSchedule::apply(algorithm::FinishAttention& stages) const {
  transpose(stages.attended, stages.mean);
  stages.inverse_total.compute_at(stages.attended, row)
      .bound_storage(column, lanes_)
      .vectorize(column, lanes_, kPadded);
}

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
  Func partial = split_into_partials(stages.dot, lanes_, vector, element, lane);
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

// Self-attention's register tile, whose columns are a block of queries.
void CpuSchedule::tile(Func result, const Product& product) const {
  result.split(column, column, lane, tile_columns(), kPadded)
      .split(row, row, tile_row, tile_.rows, kGuard)
      .reorder(lane, tile_row, row, column)
      .unroll(tile_row)
      .never_partition({row});
  vectorise(result, lane, tile_columns());

  Func total = product.total;
  total.compute_at(result, row)
      .store_in(MemoryType::Register)
      .bound_extent(column, tile_columns())
      .bound_extent(row, tile_.rows)
      .unroll(row);
  vectorise(total, column, tile_columns());
  const Halide::RDom& k = product.domain;
  Stage update = total.update().reorder(k.x, column, row, k.y, k.z).unroll(row);
  vectorise(product.group == 1 ? update.unroll(k.x) : update.atomic().vectorize(k.x), column,
            tile_columns());
}

// To one number.
void CpuSchedule::over_all(const Reduction& reduction) const {
  const RVar vector{"vector"};
  const RVar element{"element"};
  Func partial = split_into_partials(reduction, 2 * lanes_, vector, element, lane);
  Func(reduction.total).compute_root();
  partial.compute_root().vectorize(lane).update().reorder(lane, vector).vectorize(lane);
}

// Reduces along a vector's worth of rows: lane by lane at first, then across the lanes of all
// those rows in one tree of shuffles.
void CpuSchedule::along_rows(Func result, const Reduction& reduction) const {
  const RVar vector{"vector"};
  const RVar element{"element"};
  result.vectorize(row, lanes_, kPadded);
  Func total = reduction.total;
  Func partial = split_into_partials(reduction, lanes_, vector, element, lane);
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
  Func partial = split_into_partials(reduction, 2 * lanes_, vector, element, lane);
  partial.compute_at(result, row).reorder_storage(lane, row).vectorize(lane);
  partial.update().reorder(lane, vector).vectorize(lane);
  total.compute_at(result, row).update().atomic().vectorize(element);
}

// Transposes square blocks in registers.
void CpuSchedule::transpose(Func result, Func source) const {
  result.split(column, column, lane, lanes_, kGuard)
      .split(row, row, tile_row, lanes_, kGuard)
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
