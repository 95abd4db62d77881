// External Attention:
//
//   scores    = linear(x, mk)
//   logits    = row_step(scores)                    each token over the slots
//   logits    = logits - logsumexp(logits)          each slot over the tokens: the column step
//   attention = exp(logits), or their row softmax
//   y         = linear(attention, mv)
//
// plan/normalisations.h says which steps each normalisation takes. The column step needs every
// token, so there are two passes: FirstPass on each chunk, ColumnLogSumExp over the chunks, and
// FinalWeights on each chunk again. The linear layers are products in a target's own numbers.
//
// Steps pass on logits, not weights, so a token far below all others keeps its precision. A masked
// token or an unused slot scores kNoLogit, which lies far below any floor and needs no more care.
#pragma once

#include <functional>

#include "generators/algorithm/normalisation.h"
#include "generators/plan/normalisations.h"

namespace extattn::algorithm {

// A choice that is known already leaves out what it does not choose.
inline Expr choose(const Expr& condition, const Expr& chosen, const Expr& otherwise) {
  const Expr known = Halide::Internal::simplify(condition);
  if (!Halide::Internal::is_const(known)) return Halide::select(condition, chosen, otherwise);
  return Halide::Internal::is_const_one(known) ? chosen : otherwise;
}

// A step that is not chosen has no slots to go through.
inline Plane only_for(const Expr& is_chosen, const Plane& plane) {
  return {{plane.slot.var, Halide::select(is_chosen, plane.slot.extent, 0)}, plane.token};
}

// logits = score * gain - offset. `kind` is a Steps::First.
struct RowStep {
  UnitRows unit_rows;
  RowSoftmax row_softmax;
  Func gain;  // for each token
  Func offset;
  Func logits;

  RowStep(const Func& scores, const Plane& plane, const Expr& kind, Exponential exponential)
      : unit_rows(define("counted", scores.args(),
                         Halide::select(value(scores) < kNoFloor, 0.0F, value(scores))),
                  only_for(is(kind, Steps::First::unit_rows), plane)),
        row_softmax(scores, only_for(is(kind, Steps::First::row_softmax), plane), kNoFloor,
                    exponential),
        gain(define(
            "gain", row_softmax.logsumexp.args(),
            choose(is(kind, Steps::First::unit_rows), value(unit_rows.inverse_length), 1.0F))),
        offset(define(
            "offset", gain.args(),
            choose(is(kind, Steps::First::row_softmax), value(row_softmax.logsumexp), 0.0F))),
        logits(define("logits", scores.args(), (value(scores) * value(gain)) - value(offset))) {}

 private:
  static Expr is(const Expr& kind, Steps::First choice) { return kind == static_cast<int>(choice); }
};

// A chunk's logits, and its part of each column's sum.
struct FirstPass {
  RowStep rows;
  ExpSum columns;

  FirstPass(const Func& scores, const Plane& plane, const Expr& row_step, Exponential exponential)
      : rows(scores, plane, row_step, exponential),
        columns("column", rows.logits, plane.token, plane.slot.var, kNoLogit, exponential) {}
};

// The attention times `scale`, from logits that have had their column's logsumexp taken off.
struct FinalWeights {
  RowSoftmax row_softmax;
  Func logsumexp;  // for each token
  Func weights;

  FinalWeights(const Func& logits, const Expr& slots, const Expr& ends_with_rows, const Expr& floor,
               const Expr& scale, Exponential exponential)
      : row_softmax(logits, only_for(ends_with_rows, {{row, slots}, {column}}), floor, exponential),
        logsumexp(
            define("final_logsumexp", row_softmax.logsumexp.args(),
                   choose(ends_with_rows, value(row_softmax.logsumexp), 0.0F) - logarithm(scale))),
        weights(define("final_weights", logits.args(),
                       exponential(value(logits) - value(logsumexp)))) {}
};

// The steps in one piece, for a sample that is a single chunk.
inline Func attention_of(const Func& scores, const Plane& plane, const Steps& steps, float scale,
                         Exponential exponential) {
  const FirstPass first(scores, plane, static_cast<int>(steps.first), exponential);
  const Expr peak = value(first.columns.peak);
  const Func logsumexp =
      define("logsumexp", first.columns.peak.args(),
             logsumexp_of(peak, total_with_floor(peak, value(first.columns.total),
                                                 steps.column_floor, exponential)));
  const Expr logit = value(first.rows.logits);
  const Func logits = define("column_logits", scores.args(),
                             steps.has_column_step ? logit - value(logsumexp) : logit);
  return FinalWeights(logits, plane.slot.extent, Halide::cast<bool>(steps.ends_with_rows ? 1 : 0),
                      steps.row_floor, scale, exponential)
      .weights;
}

// Short samples, each of which is a run of `length` lanes in one vector.
struct SampleLanes {
  Expr length;  // a power of two
  int lanes;

  // Gives each lane the combination of its sample's values.
  template <typename Combine>
  [[nodiscard]] Expr combined(Expr value, const Combine& combine) const {
    for (int distance = 1; distance < lanes; distance *= 2)
      value =
          Halide::select(distance < length, combine(value, exchange_lanes(value, distance)), value);
    return value;
  }

  // The whole column step, which for them needs no second pass.
  [[nodiscard]] Expr logsumexp(const Expr& logit, const Expr& floor,
                               Exponential exponential) const {
    const Expr peak = combined(Halide::max(logit, floor),
                               [](const Expr& a, const Expr& b) { return Halide::max(a, b); });
    const Expr total = combined(exponential(logit - peak), std::plus{});
    return logsumexp_of(peak, total_with_floor(peak, total, floor, exponential));
  }
};

// The steps above take two exponentials of each score. The usual normalisations can do with one, by
// keeping it between the passes in place of the logit. `is_live` is for each token.

// After a row step to length 1, logits are too small to need a peak taken off.
struct UnitExps {
  UnitRows rows;
  Func exps;
  Reduction sum;  // for each slot

  UnitExps(const Func& scores, const Plane& plane, const Expr& is_live, Exponential exponential)
      : rows(scores, plane),
        exps(define("unit_exps", scores.args(),
                    Halide::select(is_live, exponential(value(scores) * value(rows.inverse_length)),
                                   0.0F))),
        sum(sum_along("column_sum", exps, plane.token, {plane.slot.var})) {}
};

// After a row softmax, the exps are its weights.
struct SoftmaxExps {
  RowSoftmax rows;
  Func exps;
  Reduction sum;  // for each slot

  SoftmaxExps(const Func& scores, const Plane& plane, const Expr& is_live, Exponential exponential)
      : rows(scores, plane, kNoFloor, exponential),
        exps(define("softmax_exps", scores.args(),
                    Halide::select(is_live, value(rows.weights), 0.0F))),
        sum(sum_along("column_sum", exps, plane.token, {plane.slot.var})) {}
};

// The second pass on kept exps. The attention is `weights`, times their row's factor if the
// normalisation ends with a step along the rows.
struct RescaledExps {
  Func factor;  // for each slot
  Func weights;

  RescaledExps(const Func& exps, const Func& peak, const Func& logsumexp, const Expr& scale,
               Exponential exponential)
      : factor(define("factor", {row}, scale * exponential(peak(row) - logsumexp(row)))),
        weights(define("weights", exps.args(), value(exps) * value(factor))) {}

  static Expr row_factor(const Expr& row_sum, const Expr& eps, const Expr& scale) {
    return scale / (row_sum + eps);
  }
};

}  // namespace extattn::algorithm
