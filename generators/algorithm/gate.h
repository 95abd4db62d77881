// Dynamic memory size: a gate on the mean of a sample's tokens chooses how many slots it uses.
// The choice is a step function, so all of this is in f64.
#pragma once

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// Summed over the tokens and channels, these give the tokens' count times the gate's logit.
inline Func gate_terms(const Func& x, const Expr& weight) {
  return define("gate_terms", x.args(),
                Halide::cast<double>(value(x)) * Halide::cast<double>(weight));
}

inline Expr gated_slots(const Expr& sum, const Expr& tokens, const Expr& bias, const Expr& slots) {
  const Expr logit = (sum / Halide::max(tokens, 1)) + Halide::cast<double>(bias);
  // Past this the sigmoid is 0 or 1 to the last bit that counts, and exp stays finite.
  const Expr limit{50.0};
  const Expr open = 1 / (1 + Halide::exp(-Halide::clamp(logit, -limit, limit)));
  return Halide::select(Halide::is_nan(logit), 1, Halide::max(Halide::cast<int>(open * slots), 1));
}

// Takes some more of a sample's tokens into its sum.
struct Gate {
  Reduction sum;
  Func total;
  Func chosen;  // right once the sum is whole

  // x is a matrix, and `channel` says which of its axes the channels are.
  Gate(const Func& x, const Expr& columns, const Expr& rows, const Var& channel, const Func& weight,
       const Expr& before, const Expr& tokens, const Expr& bias, const Expr& slots)
      : sum{Func("gate_sum"), RDom(0, columns, 0, rows, "all")} {
    sum.total() = Halide::cast<double>(0);
    sum.total() += gate_terms(x, weight(channel))(sum.domain.x, sum.domain.y);
    total = define("total", {column}, before + sum.total());
    chosen = define("chosen", {column}, gated_slots(value(total), tokens, bias, slots));
  }
};

}  // namespace extattn::algorithm
