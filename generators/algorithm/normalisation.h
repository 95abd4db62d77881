// The steps from scores to attention. Every normalisation is a few of these in a row.
//
// A softmax is exp(logit - level), where the level is the log of the sum of exp(logit) along an
// axis. Dividing by eps + sum is the same with one more logit, log(eps): the floor. Steps pass on
// logits, not weights, so a token far below all others keeps its precision for the next step.
//
//   l2_softmax       unit rows     column softmax
//   softmax                        column softmax
//   slot_softmax_l1  row levels    column softmax, with the floor
//   softmax_l1                     column levels                    row softmax, with the floor
//   slot_softmax                                                    row softmax
//
// A column step needs every token, so it is summed a chunk of tokens at a time, and the chunks'
// sums then give its level.
//
// The last step can multiply the weights by a gain, at no cost for each weight.
//
// The steps on logits work in the logits' type of number: floats, or those of fixed_point.h.
#pragma once

#include <string>

#include "generators/algorithm/fixed_point.h"
#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// One head's scores for a chunk of tokens. Either axis may be the dense one, and the memory behind
// them is padded along both.
struct Plane {
  Axis slot;
  Axis token;
};

// Scales each token's scores to length 1.
struct UnitRows {
  Reduction squared_length;
  Func inverse_length;  // for each token
  Func logits;          // in [-1, 1]

  UnitRows(const Func& scores, const Plane& plane) {
    const Func squares = define("squares", scores.args(), value(scores) * value(scores));
    squared_length = sum_along("squared_length", squares, plane.slot, {plane.token.var});
    // A length counts as 1e-12 at the least, so an all-zero token stays zero.
    inverse_length = define("inverse_length", squared_length.total.args(),
                            1.0F / Halide::sqrt(Halide::max(value(squared_length.total), 1e-24F)));
    logits = define("unit_logits", scores.args(), value(scores) * value(inverse_length));
  }
};

// The column step of l2_softmax on one chunk. Logits this small need no peak taken off.
struct UnitShares {
  UnitRows rows;
  Func shares;
  Reduction sum;
  Func total;  // for each slot

  UnitShares(const Func& scores, const Plane& plane)
      : rows(scores, plane),
        shares(define("shares", scores.args(), exp_of_unit(value(rows.logits)))),
        sum(sum_along("share_sum", shares, plane.token, {plane.slot.var})),
        total(copy_of("share_total", sum.total)) {}
};

// exp(logit - peak) and its sum along an axis.
struct Shares {
  Reduction highest;
  Func peak;
  Func shares;
  Reduction sum;
  Func total;  // without the floor's share

  Shares(const std::string& name, const Func& logits, const Axis& along, const Var& across,
         const Expr& floor, Exponential exponential)
      : highest(max_along(name + "_highest", logits, along, {across}, floor)),
        peak(copy_of(name + "_peak", highest.total)),
        shares(define(name + "_shares", logits.args(), exponential(value(logits) - value(peak)))),
        sum(sum_along(name + "_sum", shares, along, {across}, logits.type())),
        total(copy_of(name + "_total", sum.total)) {}
};

inline Expr total_with_floor(const Expr& peak, const Expr& total, const Expr& floor,
                             Exponential exponential) {
  return total + exponential(floor - peak);
}

inline Expr level_of(const Expr& peak, const Expr& total) {
  return peak + (total.type().is_float() ? logarithm(total) : fixed::logarithm(total));
}

// A row step: each token's softmax over the slots, as weights or as their logs.
struct RowSoftmax {
  Shares parts;
  Func inverse_total;  // for each token
  Func level;          // for each token
  Func weights;
  Func log_weights;

  RowSoftmax(const Func& logits, const Plane& plane, const Expr& floor, Exponential exponential,
             const Expr& gain = 1.0F)
      : parts("row", logits, plane.slot, plane.token.var, floor, exponential) {
    const Expr total = total_with_floor(value(parts.peak), value(parts.total), floor, exponential);
    inverse_total = define("inverse_row_total", parts.peak.args(), gain / total);
    level = define("row_level", parts.peak.args(), level_of(value(parts.peak), total));
    weights = define("row_weights", logits.args(), value(parts.shares) * value(inverse_total));
    log_weights = define("row_log_weights", logits.args(), value(logits) - value(level));
  }
};

// The level of each column, from the peaks and totals of its chunks. Both are (slot, chunk, ...).
struct ColumnLevels {
  Reduction highest;  // undefined without peaks
  Reduction sum;
  Func level;  // (slot, ...)

  // For UnitShares, whose peaks are all zero.
  ColumnLevels(const Func& totals, const Expr& chunks) : sum(add_up(totals, chunks)) {
    level = define("column_level", sum.total.args(), logarithm(total()));
  }

  ColumnLevels(const Func& peaks, const Func& totals, const Expr& chunks, const Expr& floor,
               Exponential exponential)
      : highest(max_along("column_highest", peaks, {row, chunks}, {column}, floor)) {
    const Expr peak = value(highest.total);
    sum = add_up(
        define("moved_totals", totals.args(), value(totals) * exponential(value(peaks) - peak)),
        chunks);
    level = define("column_level", sum.total.args(),
                   level_of(peak, total_with_floor(peak, total(), floor, exponential)));
  }

 private:
  // A running f32 sum of a million tokens would drift.
  static Reduction add_up(const Func& totals, const Expr& chunks) {
    return sum_along("column_total", totals, {row, chunks}, {column}, Halide::Float(64));
  }

  [[nodiscard]] Expr total() const { return Halide::cast<float>(value(sum.total)); }
};

// Ends a column softmax: turns a chunk's shares into weights. Applied to the value memory instead,
// it gives the same read-out.
struct Rescale {
  Func factor{"factor"};  // (slot)
  Func scaled;

  Rescale(const Func& matrix, const Var& slot, const Func& peak, const Func& level,
          Exponential exponential, const Expr& gain = 1.0F) {
    factor(column) = gain * exponential(peak(column) - level(column));
    scaled = define("scaled", matrix.args(), value(matrix) * factor(slot));
  }
};

// softmax_l1's last two steps, straight from a chunk's shares. That saves an exponential, and is as
// exact where eps is far above any share that was too small to keep.
struct RescaleAndDivide {
  Rescale columns;
  Reduction sum;
  Func inverse_total;  // for each token
  Func weights;

  RescaleAndDivide(const Func& shares, const Plane& plane, const Func& peak, const Func& level,
                   const Expr& eps, Exponential exponential, const Expr& gain = 1.0F)
      : columns(shares, plane.slot.var, peak, level, exponential),
        sum(sum_along("row_sum", columns.scaled, plane.slot, {plane.token.var})),
        inverse_total(
            define("inverse_row_total", sum.total.args(), gain / (value(sum.total) + eps))),
        weights(define("weights", shares.args(), value(columns.scaled) * value(inverse_total))) {}
};

}  // namespace extattn::algorithm
