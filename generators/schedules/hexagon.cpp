#include "generators/schedules/hexagon.h"

#include <string>
#include <vector>

#include "generators/schedules/floats_in_integers.h"
#include "generators/schedules/hvx_instructions.h"
#include "generators/schedules/loops.h"
#include "generators/schedules/partials.h"

namespace extattn::schedules {
namespace {

using algorithm::column;
using algorithm::Reduction;
using algorithm::row;
using Halide::Func;
using Halide::MemoryType;
using Halide::RVar;
using Halide::TailStrategy;

constexpr int kVectorBytes = kFixedLanes * 4;

// Narrow rows are only a few vectors, so it takes several to fill the packets.
constexpr int kRowsTogether = 8;

}  // namespace

void Hexagon::finish(Halide::Pipeline pipeline) {
  pipeline.add_custom_lowering_pass(new FloatsInIntegers);
  pipeline.add_custom_lowering_pass(new HvxInstructions);
}

void Hexagon::for_each_token(Func values) const {
  values.compute_root().store_in(MemoryType::Stack).bound_storage(row, kChunkTokens);
  if (parameters_.uses_vectors) values.vectorize(row, kFixedLanes, kPadded);
}

// The rows are the inner loop, which is long enough to be pipelined however narrow they are. A
// narrow type gets only as many lanes as the columns need.
void Hexagon::down_rows(Func matrix) const {
  matrix.compute_root();
  if (!parameters_.uses_vectors) return;
  const auto in_lanes = [](Halide::Stage stage, int lanes) {
    stage.split(column, column, lane, lanes, kPadded)
        .reorder(lane, row, column)
        .vectorize(lane)
        .unroll(row, 4, kPadded);
  };
  const int most = kVectorBytes / matrix.type().bytes();
  for (int lanes = kFixedLanes; lanes < most; lanes *= 2)
    in_lanes(matrix.specialize(matrix.output_buffer().width() <= lanes), lanes);
  in_lanes(matrix, most);
}

void Hexagon::vectorise(Halide::Stage stage, int lanes) const {
  if (parameters_.uses_vectors) stage.vectorize(column, lanes, kPadded);
}

void Hexagon::sweep(Func matrix) const {
  vectorise(matrix.compute_root(), kVectorBytes / matrix.type().bytes());
}

// Lane by lane at first, then across the lanes of a vector's worth of rows in one tree of shuffles.
void Hexagon::along_row(const Reduction& reduction, const Func& found) const {
  Func total = reduction.total;
  for_each_token(found);
  total.compute_at(found, row);
  if (!parameters_.uses_vectors) return;
  const RVar vector{"vector"};
  const RVar element{"element"};
  Func partial = split_into_partials(reduction, kFixedLanes, vector, element, lane);
  Func stored = partial.in().compute_at(found, row).reorder_storage(lane, row);
  stored.split(row, row, tile_row, kRowsTogether).reorder(lane, tile_row, row);
  stored.vectorize(lane).unroll(tile_row);
  partial.compute_at(stored, row).reorder_storage(lane, row).vectorize(lane).unroll(row);
  partial.update().reorder(lane, row, vector).vectorize(lane).unroll(row);
  total.vectorize(row).update().atomic().vectorize(element).vectorize(row);
}

void Hexagon::down_columns(const Reduction& reduction, const Func& result) const {
  Func total = reduction.total;
  vectorise(total.compute_at(result, column));
  vectorise(total.update());
}

void Hexagon::apply(const algorithm::fixed::RowWise& stages) const {
  for (const auto& [reduction, found] : stages.along) along_row(reduction, found);
  for (const Func& values : stages.for_each_row) for_each_token(values);
  for (const Func& matrix : stages.matrices) down_rows(matrix);
}

// A product's sums for a vector of columns and a few rows stay in registers.
void Hexagon::in_tiles(Func values, Func total) const {
  values.split(column, column, lane, kFixedLanes, kPadded)
      .split(row, row, tile_row, parameters_.tile_rows, kPadded)
      .reorder(lane, tile_row, row, column)
      .vectorize(lane)
      .unroll(tile_row);
  total.compute_at(values, row).store_in(MemoryType::Register).vectorize(column).unroll(row);
}

// vrmpy multiplies a vector of weights by a token's word in a scalar register, twice in a packet.
void Hexagon::apply(const algorithm::fixed::Linear& stages) const {
  apply(static_cast<const algorithm::fixed::RowWise&>(stages));
  const Func values = stages.values;
  Func total = stages.product.total;
  const Halide::RDom& k = stages.product.domain;
  if (!parameters_.uses_vectors) {
    total.compute_at(values, column).update().unroll(k.x);
    return;
  }
  in_tiles(values, total);
  total.update()
      .reorder(k.x, column, row, k.y, k.z)
      .atomic()
      .vectorize(k.x)
      .vectorize(column)
      .unroll(row)
      .unroll(k.y, parameters_.words_together, TailStrategy::GuardWithIf);
  for (Func stage : {values, stages.bias_fraction}) stage.specialize(stages.has_bias);
}

void Hexagon::apply(const algorithm::fixed::WideLinear& stages) const {
  apply(static_cast<const algorithm::fixed::RowWise&>(stages));
  if (!parameters_.uses_vectors) return;
  Func total = stages.product.total;
  in_tiles(stages.values, total);
  total.update().reorder(column, row, stages.product.domain.x).vectorize(column).unroll(row);
}

void Hexagon::apply(const algorithm::fixed::QuantiseWeights& stages) const {
  for (const Func& result : {stages.peak, stages.gain, stages.total, stages.words}) sweep(result);
  down_columns(stages.largest, stages.peak);
  down_columns(stages.sum, stages.total);
}

void Hexagon::apply(const algorithm::RowSoftmax& stages, const Func& result) const {
  along_row(stages.parts.highest, stages.parts.peak);
  along_row(stages.parts.sum, stages.parts.total);
  for_each_token(stages.logsumexp);
  down_rows(result);
}

void Hexagon::apply(const algorithm::ExpSum& down_columns, const Func& logsumexp) const {
  sweep(logsumexp);
  this->down_columns(down_columns.highest, logsumexp);
  this->down_columns(down_columns.sum, logsumexp);
}

void Hexagon::apply(const algorithm::SplitFrequencies& stages) const {
  for (Func part : {stages.low, stages.high}) {
    sweep(part);
    part.never_partition({row});
  }
  Func low = stages.low;
  low.specialize(stages.is_over(LowPass::tokens));
  low.specialize(stages.is_over(LowPass::channels));
}

// The caller's arrays are not padded, so the last vector of a row overlaps the one before.
void Hexagon::apply(const algorithm::fixed::Copy& stages) const {
  Func copied = stages.copied;
  if (!parameters_.uses_vectors) return;
  if (copied.type().bytes() > 1) {
    copied.reorder(row, column).unroll(row, kRowsTogether, TailStrategy::GuardWithIf);
    return;
  }
  copied.specialize(copied.output_buffer().width() >= kVectorBytes)
      .vectorize(column, kVectorBytes, TailStrategy::ShiftInwards);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): all are called alike.
void Hexagon::apply(const algorithm::Transpose& stages) const {
  Func transposed = stages.transposed;
  transposed.split(row, row, tile_row, 8, kPadded).reorder(tile_row, column, row).unroll(tile_row);
}

}  // namespace extattn::schedules
