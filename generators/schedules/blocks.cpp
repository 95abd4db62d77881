#include "generators/schedules/blocks.h"

#include "generators/schedules/epilogues.h"
#include "generators/schedules/loops.h"
#include "generators/schedules/partials.h"

namespace extattn::schedules {
namespace {

using algorithm::column;
using algorithm::Reduction;
using algorithm::row;
using algorithm::vector;
using Halide::Func;
using Halide::MemoryType;
using Halide::RVar;
using Halide::Stage;
using Halide::TailStrategy;
using Halide::Var;

const Var tile_vector{"tile_vector"};

// Four rows are under way at once, to hide the operation's latency.
void down_rows(const Func& user, const Reduction& reduction) {
  const RVar round{"round"};
  const RVar each{"each"};
  Func partial = split_into_partials(reduction, 4, round, each, tile_row);
  partial.compute_at(user, vector).vectorize(column).unroll(tile_row);
  partial.update().reorder(column, tile_row, round).vectorize(column).unroll(tile_row);
  Func total = reduction.total;
  total.compute_at(user, vector).vectorize(column).update().vectorize(column).unroll(each);
}

}  // namespace

void Blocks::for_each_element(Func result, int rows_at_once) {
  result.vectorize(column);
  if (rows_at_once > 1) result.unroll(row, rows_at_once, kGuard);
}

void Blocks::for_each_token(Func values, const std::vector<Reduction>& reductions) {
  values.compute_root().bound_storage(vector, kMostVectors).vectorize(column);
  for (const Reduction& reduction : reductions) down_rows(values, reduction);
}

void Blocks::for_each_row(Func result) const { result.vectorize(row, lanes_, kPadded); }

// Lane by lane at first, then across the lanes of a vector's worth of rows in one tree of shuffles.
void Blocks::for_each_row(const Func& result, const Reduction& reduction) const {
  for_each_row(result);
  const Halide::RDom& tokens = reduction.domain;
  Func total = reduction.total;
  Func partial = total.update().rfactor(tokens.x, lane);
  partial.compute_at(result, row).reorder_storage(lane, row).vectorize(lane).unroll(row);
  partial.update().reorder(lane, row, tokens.y).vectorize(lane).unroll(row);
  total.compute_at(result, row).vectorize(row);
  total.update().atomic().vectorize(tokens.x).vectorize(row);
}

// The same for each token, where the floats are still in rows.
void Blocks::along_rows(const Func& found, const Reduction& reduction) const {
  const RVar round{"round"};
  const RVar element{"element"};
  Func total = reduction.total;
  Func partial = split_into_partials(reduction, lanes_, round, element, lane);
  partial.compute_at(found, vector).reorder_storage(lane, column, vector);
  partial.vectorize(lane).unroll(column);
  partial.update()
      .split(column, column, tile_row, 4)
      .reorder(lane, tile_row, round, column)
      .vectorize(lane)
      .unroll(tile_row);
  total.compute_at(found, vector).vectorize(column);
  total.update().atomic().vectorize(element).vectorize(column);
}

void Blocks::by_squares(Stage result, TailStrategy tail) const {
  result.split(row, row, tile_row, lanes_, tail).vectorize(column).unroll(tile_row);
}

// Squares of the source are turned in registers.
void Blocks::transpose(const Func& result, Func source, TailStrategy tail) const {
  by_squares(result, tail);
  source.compute_at(result, row)
      .reorder_storage(row, column, vector)
      .bound_storage(row, lanes_)
      .vectorize(row, lanes_, tail);
  source.in()
      .compute_at(result, row)
      .bound_storage(row, lanes_)
      .vectorize(row, lanes_, kPadded)
      .unroll(column);
}

void Blocks::apply(const algorithm::Gather& stages) const {
  Func block = stages.block;
  // Masked loads are slow, so where it can the last square overlaps the one before.
  by_squares(block.specialize(block.output_buffer().height() >= lanes_),
             TailStrategy::ShiftInwards);
  transpose(block, stages.source, kGuard);
  Func(stages.source).unroll(column);
}

void Blocks::apply(const algorithm::CopyLive& stages, const Halide::Expr& columns) const {
  Func copied = stages.copied;
  // A block's vectors may share a set of the cache, so each gets a whole line at a time.
  copied.split(row, row, tile_row, kTokenGroup / lanes_, kGuard)
      .reorder(column, tile_row, vector, row)
      .vectorize(column, lanes_, kGuard)
      .unroll(tile_row);
  copied.specialize(columns == lanes_);
}

void Blocks::apply(const algorithm::Quantise& stages, Source source, int group) const {
  for (size_t i = 0; i < stages.found.size(); ++i) {
    for_each_token(stages.found[i]);
    if (source == Source::rows) {
      along_rows(stages.found[i], stages.statistics[i]);
    } else {
      down_rows(stages.found[i], stages.statistics[i]);
    }
  }
  for (const Func& values : stages.for_each_line) for_each_token(values);
  for (Func term : {stages.scale, stages.offset, stages.size}) {
    if (term.defined()) term.vectorize(column);
  }
  if (stages.pair_sum.total.defined()) down_rows(stages.offset, stages.pair_sum);
  if (source == Source::rows) {
    transpose(stages.words, stages.packed, group == 1 ? kPadded : TailStrategy::ShiftInwards);
    // Four runs for each of a vector's tokens would be more addresses than there are registers.
    if (group < 4) Func(stages.packed).unroll(column);
  } else {
    for_each_element(stages.words, group == 1 ? 4 : 1);
  }
}

void Blocks::apply(const algorithm::SizeLimits& stages) const {
  Func(stages.limit).bound(column, 0, lanes_).vectorize(column);
  for (const Reduction& sum : stages.sums) down_rows(stages.limit, sum);
}

// The one register tile. The vectors of one operand stay in cache while the other streams past.
void Blocks::apply(const algorithm::Affine& stages, Tile tile, bool has_activations) {
  Func y = stages.y;
  y.split(vector, vector, tile_vector, tile.vectors, kPadded)
      .split(row, row, tile_row, tile.rows, kGuard)
      .reorder(column, tile_vector, tile_row, row, vector)
      .vectorize(column)
      .unroll(tile_vector)
      .unroll(tile_row)
      .never_partition({row, vector});

  Func total = stages.product.total;
  total.compute_at(y, row)
      .store_in(MemoryType::Register)
      .bound_extent(row, tile.rows)
      .bound_extent(vector, tile.vectors);
  const auto in_registers = [](Stage stage) { stage.vectorize(column).unroll(vector).unroll(row); };
  in_registers(total);
  const Halide::RDom& k = stages.product.domain;
  const auto by_words = [&](Stage update, const RVar& place) {
    in_registers(stages.product.group == 1 ? update.unroll(place)
                                           : update.atomic().vectorize(place));
  };
  by_words(total.update().reorder(k.x, column, vector, row, k.y, k.z), k.x);
  if (const Halide::RDom& rest = stages.product.rest; rest.defined()) {
    total.update().unroll(k.y);
    by_words(total.update(1).reorder(rest.x, column, vector, row, rest.y), rest.x);
  }

  for_each_epilogue(y, stages.epilogue,
                    has_activations ? kFusedActivations : std::vector{Activation::none});
}

void Blocks::apply(const algorithm::RowSoftmax& stages) {
  for_each_token(stages.parts.peak, {stages.parts.highest});
  for_each_token(stages.parts.total, {stages.parts.sum});
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): all are called alike.
void Blocks::apply(const algorithm::RowStep& stages) const {
  apply(stages.row_softmax);
  for_each_token(stages.gain, {stages.unit_rows.squared_length});
  for_each_token(stages.offset);
}

void Blocks::apply(const algorithm::FinalWeights& stages) const {
  apply(stages.row_softmax);
  for_each_token(stages.logsumexp);
  for_each_element(stages.weights, 1);
}

void Blocks::apply(const algorithm::UnitExps& stages) const {
  for_each_token(stages.rows.inverse_length, {stages.rows.squared_length});
  for_each_element(stages.exps, 4);
}

void Blocks::apply(const algorithm::SoftmaxExps& stages) const {
  apply(stages.rows);
  for_each_token(stages.rows.inverse_total);
  for_each_element(stages.rows.parts.exps, 4);
  for_each_element(stages.exps, 4);
}

void Blocks::apply(const algorithm::FirstStepGradient& stages) const {
  for_each_element(stages.of_rows);
  for_each_token(stages.projection, {stages.along_row});
  for_each_token(stages.gain);
  Func gradient = stages.gradient;
  for_each_element(gradient);
  gradient.specialize(stages.is_unit);
  gradient.specialize(stages.is_softmax);
}
// NOLINTEND(readability-convert-member-functions-to-static)

void Blocks::apply(const algorithm::LastStepGradient& stages, const Func& column_sum) const {
  apply(stages.row_softmax);
  for_each_token(stages.factor);
  for_each_token(stages.row_mean, {stages.row_sum});
  for (const Func& block : {stages.row_softmax.parts.exps, stages.attention, stages.gradient})
    for_each_element(block);
  for_each_row(column_sum, stages.column_sum);
}

void Blocks::convert(Func result, const Halide::Expr& choice) const {
  result.vectorize(column, lanes_, kGuard).specialize(choice);
}

void Blocks::along_columns(Func result) const {
  if (lanes_ > 1) result.vectorize(column, lanes_, kGuard).never_partition({row});
}

void Blocks::in_order(Func result, const Reduction& reduction) {
  Func total = reduction.total;
  total.compute_at(result.vectorize(column), vector).vectorize(column).update().vectorize(column);
}

void Blocks::apply(const algorithm::ColumnLogSumExp& stages) const {
  Func result = stages.logsumexp;
  result.vectorize(column, lanes_, kPadded);
  for (const Reduction& each : {stages.highest, stages.sum}) {
    Func total = each.total;
    total.compute_at(result, column).vectorize(column).update().vectorize(column);
  }
}

}  // namespace extattn::schedules
