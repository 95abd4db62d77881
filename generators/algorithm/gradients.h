// The gradients of External Attention, by the steps of external_attention.h in reverse. d(v) is the
// gradient of v, and p is the exp of the logits after the column step.
//
//   d(attention) = linear(d(y), mv')
//   d(logits)    = attention * (d(attention) - its mean along the row, if that has a softmax)
//   d(logits)   -= p * the sum of d(logits) down the column
//   d(scores)    = the row step's gradient of that
//   d(x)         = linear(d(scores), mk')
//   d(mk)        = the sum over the tokens of d(scores) x'
//   d(mv)        = the sum over the tokens of d(y) attention'
//
// The sum down a column needs every token, so here too there are two passes. Both start from the
// scores and from the logsumexp of each column, which is all that the forward pass must keep.
#pragma once

#include <functional>

#include "generators/algorithm/external_attention.h"

namespace extattn::algorithm {

// The logits after the column step. `takes_part` is false for a masked token or an unused slot.
struct LogitsAgain {
  RowStep rows;
  Func logits;

  LogitsAgain(const Func& scores, const Plane& plane, const Expr& takes_part, const Expr& row_step,
              const Expr& has_column_step, const std::function<Expr(const Expr&)>& logsumexp_of,
              Exponential exponential)
      : rows(define("live_scores", scores.args(),
                    Halide::select(takes_part, value(scores), kNoLogit)),
             plane, row_step, exponential) {
    // Scores that are computed again may differ in rounding, and still must not overflow.
    const Expr ceiling = Halide::select(has_column_step, 0.0F, -kNoLogit);
    const Expr logit = value(rows.logits);
    logits = define(
        "column_logits", scores.args(),
        Halide::select(takes_part, Halide::min(logit - logsumexp_of(logit), ceiling), kNoLogit));
  }
};

// The first pass. The attention is times `scale`.
struct LastStepGradient {
  RowSoftmax row_softmax;
  Func factor;  // for each token
  Func attention;
  Reduction row_sum;
  Func row_mean;  // for each token
  Func gradient;  // of the logits
  Reduction column_sum;

  // A row softmax over no slots and a floor of zero is the plain exp.
  LastStepGradient(const Func& logits, const Func& of_attention, const Plane& plane,
                   const Expr& ends_with_rows, const Expr& floor, const Expr& scale,
                   Exponential exponential)
      : row_softmax(logits, only_for(ends_with_rows, plane),
                    Halide::select(ends_with_rows, floor, 0.0F), exponential),
        factor(define("factor", row_softmax.inverse_total.args(),
                      scale * value(row_softmax.inverse_total))),
        attention(
            define("attention", logits.args(), value(row_softmax.parts.exps) * value(factor))),
        row_sum(sum_along("row_sum",
                          define("weighted", logits.args(), value(attention) * value(of_attention)),
                          only_for(ends_with_rows, plane).slot, {plane.token.var})),
        row_mean(define("row_mean", factor.args(), value(row_sum.total) / scale)),
        gradient(define("of_logits", logits.args(),
                        value(attention) * (value(of_attention) - value(row_mean)))),
        column_sum(sum_along("column_sum", gradient, plane.token, {plane.slot.var})) {}
};

// The second pass.
struct FirstStepGradient {
  Expr is_unit;
  Expr is_softmax;
  Func of_rows;  // the gradient of what the row step gives
  Reduction along_row;
  Func projection;  // for each token
  Func gain;        // for each token
  Func gradient;    // of the scores

  FirstStepGradient(const LogitsAgain& again, const Func& of_logits, const Expr& column_sum,
                    const Plane& plane, const Expr& takes_part, const Expr& row_step,
                    const Expr& has_column_step, Exponential exponential)
      : is_unit(row_step == static_cast<int>(Steps::First::unit_rows)),
        is_softmax(row_step == static_cast<int>(Steps::First::row_softmax)),
        of_rows(define(
            "of_rows", of_logits.args(),
            value(of_logits) -
                choose(has_column_step, exponential(value(again.logits)) * column_sum, 0.0F))) {
    const Expr logit = Halide::select(takes_part, value(again.rows.logits), 0.0F);
    const Func terms =
        define("terms", of_rows.args(), value(of_rows) * Halide::select(is_unit, logit, 1.0F));
    along_row = sum_along("along_row", terms, only_for(is_unit || is_softmax, plane).slot,
                          {plane.token.var});
    projection = copy_of("projection", along_row.total);
    // Below the shortest length the slope is 1e12, which would swamp every other token's gradient.
    const Expr row_gain = value(again.rows.gain);
    gain = define("gradient_gain", projection.args(),
                  Halide::select(row_gain > 0.999F / kShortestLength, 0.0F, row_gain));
    const Expr direction = Halide::select(is_softmax, exponential(logit), logit);
    const Expr through_step = (value(of_rows) - (direction * value(projection))) * value(gain);
    gradient =
        define("of_scores", of_rows.args(),
               Halide::select(is_unit || is_softmax, Halide::select(takes_part, through_step, 0.0F),
                              value(of_rows)));
  }
};

// What both passes of a GPU begin with, for a chunk of tokens.
struct ChunkGradients {
  LogitsAgain again;
  LastStepGradient last;
};

}  // namespace extattn::algorithm
