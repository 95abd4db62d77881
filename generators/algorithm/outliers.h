// The measurements that tell which tokens a narrow product would get wrong.
//
// A token's rounding error grows with its largest value. It matters against the spread: how much
// the product's results differ from token to token. runtime/operators/outlier_guard.h compares
// them.
#pragma once

#include <vector>

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

inline Func squares_of(const Func& terms) {
  return define(terms.name() + "_squared", terms.args(), value(terms) * value(terms));
}

// Mean squares, from some rows of a matrix of weights and the steps that they were narrowed by.
struct WeightSizes {
  Reduction column_sum;
  Func of_column;
  std::vector<Reduction> sums;
  Func of_row;  // the squared length of a row
  Func of_step;

  WeightSizes(const Func& weights, const Expr& inputs, const Expr& rows, const Func& steps,
              const Expr& outputs)
      : column_sum(sum_along("column_sum", squares_of(weights), {row, rows}, {column})),
        of_column(define("of_column", {column}, value(column_sum.total) / rows)),
        sums{sum_along("row_sum", define("columns", {column, row}, value(of_column)),
                       {column, inputs}, {}),
             sum_along("step_sum", squares_of(define("steps", {column, row}, steps(column))),
                       {column, outputs}, {})},
        of_row(copy_of("of_row", sums[0].total)),
        of_step(define("of_step", {row}, value(sums[1].total) / outputs)) {}
};

// For each pair of tokens. `second_counts` is 1, or 0 to compare the first with zero. An integer
// weight's error is the same in every column, but a float's is in proportion to the column's size.
struct TokenPairs {
  std::vector<Reduction> reductions;
  Func variance;  // of the product's results between tokens, as far as this pair shows
  Func squared_length;
  Func largest;

  TokenPairs(const Func& first, const Func& second, const Expr& second_counts, const Expr& inputs,
             const Func& column_sizes, bool are_integers) {
    const Axis along{column, inputs};
    const Expr apart = value(first) - (second_counts * value(second));
    const Expr larger = Halide::max(Halide::abs(value(first)), Halide::abs(value(second)));
    Expr squared = value(first) * value(first);
    if (!are_integers) squared *= column_sizes(column);
    reductions = {
        sum_along("distance", define("apart", {column, row}, apart * apart * column_sizes(column)),
                  along, {}),
        sum_along("length", define("squared", {column, row}, squared), along, {}),
        max_along("highest", define("larger", {column, row}, larger), along, {}, 0.0F)};
    variance = define("variance", {row}, value(reductions[0].total) / (1 + second_counts));
    squared_length = copy_of("squared_length", reductions[1].total);
    largest = copy_of("largest", reductions[2].total);
  }
};

// One number for each line of a matrix, from all the values along it.
struct LineSummary {
  Reduction reduction;
  Func result;
};

// Each token's largest result, without the bias.
inline LineSummary largest_results(const Func& y, const Expr& bias, const Axis& feature,
                                   const Axis& token) {
  const Reduction highest = max_along(
      "highest", define("sizes", y.args(), Halide::abs(value(y) - bias)), feature, token, 0.0F);
  return {highest, copy_of("largest", highest.total)};
}

// What each row of weights lost from its sum when it was narrowed.
inline LineSummary lost_sums(const Func& weights, const Expr& inputs, const Expr& rows,
                             const Func& narrow_sum) {
  const Reduction sum = sum_along("exact_sum", weights, {column, inputs}, {row, rows});
  return {sum, define("lost", {row}, value(sum.total) - narrow_sum(row))};
}

}  // namespace extattn::algorithm
