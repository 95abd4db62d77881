// One head of self-attention as an online softmax: a block of queries meets the keys one block at a
// time, and carries a running state. No more than a block of scores ever exists.
//
// Queries are the columns. The softmax then runs down the rows, and keys and values are left
// operands, which are read where they lie and need no packing.
#pragma once

#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"
#include "generators/algorithm/quantise.h"

namespace extattn::algorithm {

struct SoftmaxState {
  Func peak;   // (query): the largest score so far
  Func total;  // (query): the sum of exp(score - peak)
  Func mix;    // (query, channel): the sum of exp(score - peak) * value
};

// Local attention: a query sees the keys that are at most `window` from it.
inline Expr within_window(const Expr& score, const Expr& key_less_query, const Expr& window) {
  return Halide::select(key_less_query <= window && -key_less_query <= window, score, kNoLogit);
}

// Where a block of keys lies against a block of queries.
struct Band {
  Expr applies;  // false where every query sees every key
  Expr offset;   // the first key's index less the first query's
  Expr window;
};

// Takes one more block of keys into the state.
struct Attend {
  Expr is_banded;
  Product similarity;
  Func scores{"scores"};  // (query, key)
  Reduction highest;
  Func decay{"decay"};      // (query): moves the old sums to the new peak
  Func weights{"weights"};  // (query, key)
  Reduction weight_sum;
  Func bfloat_weights;  // (place in a word, query, word); undefined in f32
  Product weighted_values;
  SoftmaxState after{Func("peak"), Func("total"), Func("mix")};

  // The operands are in words: queries (query, word), already scaled; keys (word, key); and values
  // (channel, word), whose words run over the keys.
  Attend(const Func& queries, const Func& keys, const Func& values, const SoftmaxState& before,
         const Expr& channels, const Expr& key_count, const Band& band, const Numbers& numbers,
         Exponential exponential)
      : is_banded(band.applies), highest{Func("highest"), RDom(0, key_count, "key")} {
    const int group = numbers.group();
    const RDom k = numbers.depth("k", channels / group);
    similarity = numbers.multiply("similarity", k, keys(k.x, k.y, Halide::min(row, key_count - 1)),
                                  queries(k.x, column, k.y));
    const Expr score = similarity.total(column, row);
    scores(column, row) = Halide::select(
        is_banded, within_window(score, band.offset + row - column, band.window), score);
    highest.total(column) = before.peak(column);
    highest.total(column) = Halide::max(highest.total(column), scores(column, highest.domain));
    after.peak(column) = highest.total(column);

    decay(column) = exponential(before.peak(column) - after.peak(column));
    weights(column, row) = exponential(scores(column, row) - after.peak(column));
    weight_sum = sum_along("weight_sum", weights, {row, key_count}, {column});
    after.total(column) = (before.total(column) * decay(column)) + weight_sum.total(column);

    const RDom over_keys = numbers.depth("over_keys", (key_count + group - 1) / group);
    Expr weight = weights(column, over_keys.y);
    if (group > 1) {
      const Func bits = define("bits", {column, row}, bfloat_bits(value(weights)));
      const Func words = define("words", {column, row}, word_of_rows(bits, group, key_count));
      const Var place{"place"};
      bfloat_weights =
          define("bfloat_weights", {place, column, row},
                 Halide::extract_bits(numbers.tokens, value(words), place * numbers.tokens.bits()));
      weight = bfloat_weights(over_keys.x, column, over_keys.y);
    }
    weighted_values =
        numbers.multiply("weighted_values", over_keys,
                         values(over_keys.x, Halide::min(row, channels - 1), over_keys.y), weight);
    after.mix(column, row) =
        (before.mix(column, row) * decay(column)) + weighted_values.total(column, row);
  }
};

// Turns the final state into the head's output.
struct FinishAttention {
  Func inverse_total{"inverse_total"};  // (query)
  Func mean{"mean"};                    // (query, channel)
  Func attended{"attended"};            // (channel, query)

  FinishAttention(const Func& total, const Func& mix, const Expr& channels) {
    inverse_total(column) = 1.0F / total(column);
    mean(column, row) =
        repeat_last_row(with_axes(mix), channels)(column, row) * inverse_total(column);
    attended(column, row) = mean(row, column);
  }
};

}  // namespace extattn::algorithm
