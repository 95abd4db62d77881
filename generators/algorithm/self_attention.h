// One head of self-attention as an online softmax: a block of queries meets the keys one block at a
// time, and carries a running state. No more than a block of scores ever exists.
//
// Queries are the columns. The softmax then runs down the rows, and keys and values are left
// operands, which are read where they lie and need no packing.
#pragma once

#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

struct SoftmaxState {
  Func peak;   // (query): the largest score so far
  Func total;  // (query): the sum of 2^(score - peak)
  Func mix;    // (query, channel): the sum of 2^(score - peak) * value
};

// Takes one more block of keys into the state.
struct Attend {
  Product similarity;
  Func scores;  // (query, key)
  Reduction highest;
  Func decay{"decay"};      // (query): moves the old sums to the new peak
  Func weights{"weights"};  // (query, key)
  Reduction weight_sum;
  Product weighted_values;
  SoftmaxState after{Func("peak"), Func("total"), Func("mix")};

  // queries is (query, channel), scaled so that scores are exponents of 2.
  // keys and values are (channel, key).
  Attend(const Func& queries, const Func& keys, const Func& values, const SoftmaxState& before,
         const Expr& channels, const Expr& key_count)
      : similarity(multiply_matrices("similarity", keys, queries, channels, key_count)),
        scores(copy_of("scores", similarity.total)),
        highest{Func("highest"), RDom(0, key_count, "key")} {
    highest.total(column) = before.peak(column);
    highest.total(column) = Halide::max(highest.total(column), scores(column, highest.domain));
    after.peak(column) = highest.total(column);

    decay(column) = share_of_peak(before.peak(column));
    weights(column, row) = share_of_peak(scores(column, row));
    weight_sum = sum_each_column("weight_sum", weights, key_count);
    after.total(column) = (before.total(column) * decay(column)) + weight_sum.total(column);

    Func transposed("values_transposed");
    transposed(column, row) = values(row, column);
    weighted_values =
        multiply_matrices("weighted_values", transposed, weights, key_count, channels);
    after.mix(column, row) =
        (before.mix(column, row) * decay(column)) + weighted_values.total(column, row);
  }

 private:
  // The floor is far below what a sum can see, and keeps products clear of slow denormals.
  [[nodiscard]] Expr share_of_peak(const Expr& score) const {
    return power_of_two(Halide::max(score - after.peak(column), -80.0F));
  }
};

// Turns the final state into the head's output.
struct FinishAttention {
  Func inverse_total{"inverse_total"};  // (query)
  Func mean{"mean"};                    // (query, channel)
  Func attended{"attended"};            // (channel, query)

  FinishAttention(const Func& total, const Func& mix, const Expr& channels) {
    inverse_total(column) = 1.0F / total(column);
    mean(column, row) = repeat_last_row(mix, channels)(column, row) * inverse_total(column);
    attended(column, row) = mean(row, column);
  }
};

}  // namespace extattn::algorithm
