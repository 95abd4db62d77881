// The pieces of a softmax, along either axis of a matrix of scores.
//
// A softmax is exp(logit - logsumexp). Dividing by eps + the sum is the same with one more logit,
// log(eps): the floor. The pieces work in the logits' type of number: floats, or those of
// fixed_point.h.
#pragma once

#include <string>

#include "generators/algorithm/fixed_point.h"
#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// One head's scores for a chunk of tokens. The memory behind them is padded along both axes.
struct Plane {
  Axis slot;
  Axis token;
};

// A length counts as this at the least, so an all-zero token stays zero.
inline constexpr float kShortestLength = 1e-12F;

// Scales each token's scores to length 1.
struct UnitRows {
  Reduction squared_length;
  Func inverse_length;  // for each token

  UnitRows(const Func& scores, const Plane& plane) {
    const Func squares = define("squares", scores.args(), value(scores) * value(scores));
    squared_length = sum_along("squared_length", squares, plane.slot, {plane.token.var});
    inverse_length = define("inverse_length", squared_length.total.args(),
                            1.0F / Halide::sqrt(Halide::max(value(squared_length.total),
                                                            kShortestLength * kShortestLength)));
  }
};

// exp(logit - peak) and its sum along an axis.
struct ExpSum {
  Reduction highest;
  Func peak;
  Func exps;
  Reduction sum;
  Func total;  // without the floor's part

  ExpSum(const std::string& name, const Func& logits, const Axis& along, const Var& across,
         const Expr& floor, Exponential exponential)
      : highest(max_along(name + "_highest", logits, along, {across}, floor)),
        peak(copy_of(name + "_peak", highest.total)),
        exps(define(name + "_exps", logits.args(), exponential(value(logits) - value(peak)))),
        sum(sum_along(name + "_sum", exps, along, {across}, logits.type())),
        total(copy_of(name + "_total", sum.total)) {}
};

inline Expr total_with_floor(const Expr& peak, const Expr& total, const Expr& floor,
                             Exponential exponential) {
  return total + exponential(floor - peak);
}

inline Expr logsumexp_of(const Expr& peak, const Expr& total) {
  return peak + (total.type().is_float() ? logarithm(total) : fixed::logarithm(total));
}

// Each token's softmax over the slots, as weights or as their logs.
struct RowSoftmax {
  ExpSum parts;
  Func inverse_total;  // for each token
  Func logsumexp;      // for each token
  Func weights;
  Func log_weights;

  RowSoftmax(const Func& logits, const Plane& plane, const Expr& floor, Exponential exponential)
      : parts("row", logits, plane.slot, plane.token.var, floor, exponential) {
    const Expr total = total_with_floor(value(parts.peak), value(parts.total), floor, exponential);
    inverse_total = define("inverse_row_total", parts.peak.args(), 1.0F / total);
    logsumexp = define("row_logsumexp", parts.peak.args(), logsumexp_of(value(parts.peak), total));
    weights = define("row_weights", logits.args(), value(parts.exps) * value(inverse_total));
    log_weights = define("row_log_weights", logits.args(), value(logits) - value(logsumexp));
  }
};

// Each column's logsumexp, from the peaks and totals of its chunks. Both are (slot, chunk, ...).
struct ColumnLogSumExp {
  Reduction highest;
  Reduction sum;
  Func logsumexp;  // (slot, ...)

  ColumnLogSumExp(const Func& peaks, const Func& totals, const Expr& chunks, const Expr& floor,
                  Exponential exponential)
      : highest(max_along("column_highest", peaks, {row, chunks}, {column}, floor)) {
    const Expr peak = value(highest.total);
    const Func moved =
        define("moved_totals", totals.args(), value(totals) * exponential(value(peaks) - peak));
    // A running f32 sum of a million tokens would drift.
    sum = sum_along("column_total", moved, {row, chunks}, {column}, Halide::Float(64));
    const Expr total = Halide::cast<float>(value(sum.total));
    logsumexp = define("column_logsumexp", sum.total.args(),
                       logsumexp_of(peak, total_with_floor(peak, total, floor, exponential)));
  }
};

}  // namespace extattn::algorithm
