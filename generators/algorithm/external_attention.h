// External Attention: scores, a row step over the slots, a column step over the tokens, a read-out.
//
// The column step needs every token, so there are two passes. The first weighs a chunk of tokens
// and sums the chunk's columns. The columns' totals then divide either the weights or the value
// memory, whichever costs less, and the read-out is a plain linear layer.
#pragma once

#include <utility>

#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// The row step of l2_softmax: scales each token's scores to length 1.
struct UnitRows {
  Reduction squared_length;
  Func inverse_length{"inverse_length"};  // (token)
  Func logits{"logits"};                  // (slot, token), in [-1, 1]

  UnitRows(const Func& scores, const Expr& slots, const Expr& tokens) {
    const Expr score = repeat_last_row(scores, tokens)(column, row);
    Func squares("squares");
    squares(column, row) = score * score;
    squared_length = sum_each_row("squared_length", squares, slots);
    // A length counts as 1e-12 at the least, so an all-zero token stays zero.
    inverse_length(row) = 1.0F / Halide::sqrt(Halide::max(squared_length.total(row), 1e-24F));
    logits(column, row) = scores(column, row) * inverse_length(row);
  }
};

// The first pass, over one chunk of tokens.
struct WeighTokens {
  Product similarity;
  Func scores;  // (slot, token)
  UnitRows row_step;
  Func weights{"weights"};  // (slot, token), not yet divided by the column's total
  Reduction column_sum;
  Func chunk_sums{"chunk_sums"};  // (slot)

  // x is (channel, token) and keys is (slot, channel).
  WeighTokens(const Func& x, const Func& keys, const Expr& channels, const Expr& slots,
              const Expr& tokens)
      : similarity(multiply_matrices("similarity", x, keys, channels, tokens)),
        scores(copy_of("scores", similarity.total)),
        row_step(scores, slots, tokens) {
    // Logits this small need no maximum taken off.
    weights(column, row) = exp_of_unit(row_step.logits(column, row));
    column_sum = sum_each_column("column_sum", weights, tokens);
    chunk_sums(column) = column_sum.total(column);
  }
};

// The column step, once for a sample. chunk_sums is (slot, chunk).
struct ColumnTotals {
  Reduction sum;
  Func inverse{"inverse_total"};  // (slot)

  ColumnTotals(const Func& chunk_sums, const Expr& chunks)
      // A running f32 sum of a million tokens would drift.
      : sum(sum_each_column("column_total", chunk_sums, chunks, Halide::Float(64))) {
    inverse(column) = 1.0F / Halide::cast<float>(sum.total(column));
  }
};

// Divides the packed value memory, (lane, slot, panel), by the totals: S x D work.
struct DivideValues {
  ColumnTotals totals;
  Func divided{"divided"};

  DivideValues(ColumnTotals given, const Func& values) : totals(std::move(given)) {
    divided(column, row, panel) = values(column, row, panel) * totals.inverse(row);
  }
};

// Divides the weights, (slot, token), by the totals: N x S work.
struct DivideWeights {
  ColumnTotals totals;
  Func divided{"divided"};

  DivideWeights(ColumnTotals given, const Func& weights) : totals(std::move(given)) {
    divided(column, row) = weights(column, row) * totals.inverse(column);
  }
};

}  // namespace extattn::algorithm
