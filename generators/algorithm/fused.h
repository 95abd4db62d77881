// The two passes of External Attention over one head's chunk of tokens, each as a whole.
#pragma once

#include <optional>
#include <string>

#include "generators/algorithm/normalisation.h"
#include "generators/algorithm/packing.h"
#include "generators/fused_plan.h"

namespace extattn::algorithm::fused {

inline const Var place{"place"};
inline const Var panel{"panel"};

// Gives Panels from a matrix of (depth, feature). Zeros fill the last panel.
inline Func packed(const Func& matrix, const Expr& features, const Expr& width, const Expr& group) {
  const Expr feature = (panel * width) + column;
  const Expr weight = matrix((row * group) + place, Halide::min(feature, features - 1));
  return define("packed", {place, column, row, panel},
                Halide::select(feature < features, weight, 0.0F));
}

// A memory and its bias.
struct Memory {
  Func panels;
  Func bias;
  Panels shape;
};

// A linear layer on x times `scale`. `from` and `to` say which axes of its input and result hold
// the tokens.
struct Layer {
  Product product;
  Func y;

  Layer(const std::string& name, const Func& x, const Var& from, const Memory& memory,
        const Var& to, const Expr& scale = 1.0F) {
    const auto other = [](const Var& axis) { return axis.same_as(row) ? column : row; };
    const int group = memory.shape.group;
    const RDom k(0, group, 0, memory.shape.depth / group, name + "_k");
    product = multiply(name + "_product", k,
                       value_at(x, {{from, to}, {other(from), (k.y * group) + k.x}}),
                       unpacked(memory.panels, memory.shape.width)(k.x, other(to), k.y));
    y = define(name, {column, row}, (value(product.total) * scale) + memory.bias(other(to)));
  }
};

// The run-time numbers of a normalisation. See runtime/form.h.
struct Constants {
  Expr column_floor;
  Expr row_floor;
  Expr row_eps;
  Expr scale;  // of the attention weights
};

// One head's scores. Where slots lie in the lanes, the steps work on whole vectors of them.
struct Scores {
  Plane plane;
  int slots;

  Scores(const FusedPlan& plan, const Expr& tokens)
      : plane(plan.scores_tokens_in_lanes() ? Plane{{row, plan.slots}, {column, tokens}}
                                            : Plane{{column, plan.padded_slots()}, {row, tokens}}),
        slots(plan.slots) {}

  // The slots past the last take no part. They are read, but never computed.
  [[nodiscard]] Func padded(const Func& matrix, float neutral) const {
    const Var& slot = plane.slot.var;
    if (Halide::Internal::is_const(plane.slot.extent, slots)) return matrix;
    const Expr stored = value_at(matrix, slot, Halide::unsafe_promise_clamped(slot, 0, slots - 1));
    return define("padded", matrix.args(), Halide::select(slot < slots, stored, neutral));
  }
};

struct Weigh {
  std::optional<Pack> turned;
  std::optional<Layer> scores;
  std::optional<UnitShares> unit;
  std::optional<RowSoftmax> rows;
  std::optional<Shares> columns;
  Func shares;
  Func peak;  // undefined where the second pass needs none, as is the next
  Func total;

  Weigh(const FusedPlan& plan, const Func& x, const Expr& tokens, const Memory& keys,
        const Constants& constants, Exponential exponential) {
    const Scores head(plan, tokens);
    const Plane& plane = head.plane;
    if (plan.scores_tokens_in_lanes()) {
      turned.emplace(x, tokens, 1.0F);
      scores.emplace("scores", turned->packed, column, keys, column);
    } else {
      const Expr token = Halide::min(Halide::likely(row), tokens - 1);
      scores.emplace("scores", define("tokens", {column, row}, x(column, token)), row, keys, row);
    }
    if (plan.norm == Norm::l2_softmax) {
      unit.emplace(head.padded(scores->y, 0), plane);
      shares = unit->shares;
      total = unit->total;
      return;
    }
    if (plan.norm == Norm::slot_softmax || plan.norm == Norm::slot_softmax_l1) {
      shares =
          rows.emplace(head.padded(scores->y, kNoLogit), plane, constants.row_floor, exponential)
              .weights;
      if (plan.norm == Norm::slot_softmax) return;
    }
    columns.emplace("column", rows ? rows->log_weights : head.padded(scores->y, 0), plane.token,
                    plane.slot.var, kNoLogit, exponential);
    shares = columns->shares;
    peak = columns->peak;
    total = columns->total;
  }
};

// What lies between the passes. Peaks and totals are (slot, chunk).
struct Level {
  ColumnLevels columns;
  std::optional<Rescale> rescale;
  Func scaled_values;  // Panels

  Level(const FusedPlan& plan, const Func& peaks, const Func& totals, const Expr& chunks,
        const Memory& values, const Constants& constants, Exponential exponential)
      : columns(plan.norm == Norm::l2_softmax
                    ? ColumnLevels(totals, chunks)
                    : ColumnLevels(peaks, totals, chunks, constants.column_floor, exponential)) {
    if (!plan.scales_values) return;
    const Func factors = define("ones", {column}, 1.0F);
    rescale.emplace(factors, column, define("zeros", {column}, 0.0F), columns.level, exponential);
    scaled_values = define("scaled_values", {place, column, row, panel},
                           values.panels(place, column, row, panel) *
                               rescale->scaled((row * values.shape.group) + place));
  }
};

struct ReadOut {
  std::optional<Rescale> rescale;
  std::optional<RescaleAndDivide> divide;
  std::optional<Layer> mix;
  std::optional<Transpose> turned;
  Func y;

  ReadOut(const FusedPlan& plan, const Func& shares, const Expr& tokens, const Func& peak,
          const Func& level, const Memory& values, const Constants& constants,
          Exponential exponential) {
    const Scores head(plan, tokens);
    Func weights = shares;
    if (plan.norm == Norm::softmax_l1) {
      weights = divide
                    .emplace(head.padded(shares, 0), head.plane, peak, level, constants.row_eps,
                             exponential)
                    .weights;
    } else if (plan.norm != Norm::slot_softmax && !plan.scales_values) {
      const Func top = plan.norm == Norm::l2_softmax ? define("zeros", {column}, 0.0F) : peak;
      weights = rescale.emplace(shares, head.plane.slot.var, top, level, exponential).scaled;
    }
    const bool is_turned = plan.reads_out_tokens_in_lanes();
    y = mix.emplace("mix", weights, head.plane.token.var, values, is_turned ? column : row,
                    constants.scale)
            .y;
    if (is_turned) y = turned.emplace(y, values.shape.features).transposed;
  }
};

}  // namespace extattn::algorithm::fused
