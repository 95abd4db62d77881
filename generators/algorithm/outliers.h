// Tells which tokens a quantised product would get wrong.
//
// A token's rounding error grows with its size, and that of the weights with the token's length.
// Both matter against the spread: how much the product's results differ from token to token.
// runtime/cpu/guarded_linear.h gives the tokens that are too large to plain f32.
#pragma once

#include <vector>

#include "generators/algorithm/external_attention.h"

namespace extattn::algorithm {

inline Func squares_of(const Func& terms) {
  return define(terms.name() + "_squared", terms.args(), value(terms) * value(terms));
}

// Mean squares, from some rows of a matrix of weights and the scales of all of them.
struct WeightSizes {
  Reduction column_sum;
  Func of_column;
  std::vector<Reduction> sums;
  Func of_row;  // the squared length of a row
  Func of_scale;

  WeightSizes(const Func& weights, const Expr& inputs, const Expr& rows, const Func& scales,
              const Expr& outputs)
      : column_sum(sum_along("column_sum", squares_of(weights), {row, rows}, {column})),
        of_column(define("of_column", {column}, value(column_sum.total) / rows)),
        sums{sum_along("row_sum", define("columns", {column, row}, value(of_column)),
                       {column, inputs}, {}),
             sum_along("scale_sum", squares_of(define("scales", {column, row}, scales(column))),
                       {column, outputs}, {})},
        of_row(copy_of("of_row", sums[0].total)),
        of_scale(define("of_scale", {row}, value(sums[1].total) / outputs)) {}
};

// The largest size for which
//
//   size * per_size + squared length * per_length <= squared spread
//
// for each token of a block, from the tokens of its sample that lie beside it.
struct SizeLimits {
  std::vector<Reduction> sums;
  Func limit;

  SizeLimits(const Func& x, const Expr& depth, const SampleLanes& sample, const Func& column_sizes,
             const Expr& per_size, const Expr& per_length) {
    // A sample's only token is compared with zero.
    const Expr is_alone = sample.length == 1;
    const Expr apart = value(x) - Halide::select(is_alone, 0.0F, exchange_lanes(value(x), 1));
    sums = {sum_along("distance", define("apart", kBlock, apart * apart * column_sizes(row)),
                      {row, depth}, {}),
            sum_along("length", squares_of(x), {row, depth}, {})};
    const Expr variance = value(sums[0].total) * Halide::select(is_alone, 1.0F, 0.5F);
    const Expr length = value(sums[1].total);
    const Expr usual_length = typical(
        Halide::select(is_alone, length, Halide::min(length, exchange_lanes(length, 1))), sample);
    limit = define("limit", {column, vector},
                   (typical(variance, sample) - (usual_length * per_length)) / per_size);
  }

 private:
  // About the lower median of a value for each pair, so that an outlier does not raise it.
  static Expr typical(Expr of_pair, const SampleLanes& sample) {
    for (int distance = 2; distance < sample.lanes; distance *= 2) {
      const Expr other = exchange_lanes(of_pair, distance);
      of_pair = Halide::select(
          distance < sample.length,
          distance == 4 ? Halide::max(of_pair, other) : Halide::min(of_pair, other), of_pair);
    }
    return of_pair;
  }
};

}  // namespace extattn::algorithm
