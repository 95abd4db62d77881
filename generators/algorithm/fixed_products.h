// Matrix products of bytes whose results are in fixed point, and how their operands are quantised.
//
// As in quantise.h, a token's bytes stand for  step * byte + offset.  Weights are unsigned too, 128
// above their value, since that is what a vector may hold where a scalar holds the token.
#pragma once

#include "generators/algorithm/fixed_conversions.h"
#include "generators/algorithm/quantise.h"

namespace extattn::algorithm::fixed {

inline constexpr int kWordBytes = 4;
inline constexpr int kWeightZero = 128;

struct QuantisedRows : RowWise {
  Func step;
  Func offset;
  Func bytes;
};

// Tokens, of either sign.
struct QuantiseTokens : QuantisedRows {
  Func coarse;  // how many of a token's values, zeros aside, get fewer than 8 steps

  QuantiseTokens(const Func& values, const Func& range, const Expr& columns) {
    const AlongRows largest = peaks_of_rows(values, columns);
    const Expr peak = Halide::cast<float>(Halide::max(value(largest.found), 1));
    step = define("step", {row}, range(row) * (peak * (1 / (127 * kFullScale))));
    offset = define("offset", {row}, -128 * value(step));
    bytes =
        define("bytes", {column, row},
               Halide::saturating_cast<uint8_t>(amplified(value(values), 127 / peak, true) + 128));
    const Expr is_coarse = value(values) != 0 && size_of(value(values)) < value(largest.found) >> 4;
    const AlongRows count =
        sums_of_rows(define("is_coarse", {column, row}, Halide::select(is_coarse, 1, 0)), columns);
    coarse = copy_of("coarse", count.found);
    along = {largest, count};
    for_each_row.insert(for_each_row.end(), {step, offset, coarse});
    matrices = {bytes};
  }
};

// Attention weights times `scale`, from their logs or, if it `ends_with_rows`, from logits that
// take a row softmax. The bytes span each token's least weight to its greatest.
struct QuantiseAttention : QuantisedRows {
  Func exps;
  Func range;  // with which the exps are the weights

  QuantiseAttention(const Func& logits, const Expr& columns, const Expr& ends_with_rows,
                    const Expr& floor, const Expr& scale) {
    const AlongRows highest(max_along("peak", filled(logits, columns, kNoFixedLogit),
                                      padded(columns), {row}, kNoFixedLogit));
    const Expr peak = value(highest.found);
    exps = define("exps", {column, row}, exponential(value(logits) - peak));
    const AlongRows sum = sums_of_rows(exps, columns);
    const Func shortfall = define("shortfall", {column, row}, kOne - value(exps));
    const AlongRows span = largest_in_rows(shortfall, columns);
    const Expr width = once_a_row("width", Halide::cast<float>(Halide::max(value(span.found), 1)));
    const Expr top = Halide::max(peak, floor);
    const Expr total = once_a_row(
        "total", times(value(sum.found), Halide::min(exponential(peak - top), kOne - 1) << 15) +
                     exponential(floor - top));
    const Expr log_greatest = once_a_row(
        "log_greatest", Halide::select(ends_with_rows, peak - top - logarithm(total), peak));
    const Expr greatest = once_a_row("greatest", scale * exponential_as_float(log_greatest));
    range = define("range", {row}, greatest * (kFullScale / kOne));
    step = define("step", {row}, greatest * (width * (1.0F / (255 * kOne))));
    offset = define("offset", {row}, greatest - (255 * value(step)));
    const Expr steps = amplified(value(shortfall), 255 / width, true);
    bytes = define("bytes", {column, row}, Halide::saturating_cast<uint8_t>(255 - steps));
    along = {highest, sum, span};
    for_each_row.insert(for_each_row.end(), {range, step, offset});
    matrices = {exps, bytes};
  }
};

// The depth runs down the rows, which all have one range. Each column is scaled by its own peak.
struct QuantiseWeights {
  Reduction largest;
  Func peak;
  Func gain;
  Reduction sum;
  Func total;  // of a column's values, less their zero
  Func words;

  QuantiseWeights(const Func& values, const Expr& rows)
      : largest(max_along("largest", define("sizes", {column, row}, size_of(value(values))),
                          {row, rows}, {column}, 1)),
        peak(copy_of("peak", largest.total)) {
    const Expr shift = headroom(value(peak));
    gain = define("gain", {column},
                  times(reciprocal(shifted_up(value(peak), shift)), 127 << (kSpareBits + 2)));
    const Func bytes = define("bytes", {column, row},
                              rounded(times(shifted_up(value(values), shift), value(gain))));
    sum = sum_along("weight_sum", bytes, {row, rows}, {column}, Halide::Int(32));
    total = copy_of("total", sum.total);
    const Func bits = define("bits", {column, row}, Halide::reinterpret<uint32_t>(value(bytes)));
    words = define("words", {column, row},
                   word_of_rows(bits, kWordBytes, rows) ^ Expr(kWeightZero * 0x01010101U));
  }
};

struct Tokens {
  Func bytes;  // (depth, token)
  Func words;  // the same memory
  Func step;
  Func offset;
};

struct Weights {
  Func bytes;  // (place in a word, column, word)
  Func peak;
  Func total;
  Expr range;
  Func bias;
  Expr bias_range;
};

// A result's range is the most that it could be, which leaves it about 20 bits. If that is at most
// half the `wanted_range`, it gets the latter and needs no rescaling.
struct Linear : RowWise {
  Func range;
  Product product;
  Expr has_bias;
  Func bias_fraction;
  Func values;

  Linear(const Tokens& x, const Weights& weights, const Expr& depth, const Expr& wanted_range)
      : has_bias(weights.bias_range != 0) {
    const Expr words = (depth + kWordBytes - 1) / kWordBytes;
    const Numbers numbers{Halide::UInt(8), Halide::UInt(8)};
    const RDom k = numbers.depth("k", words);
    product = numbers.multiply("product", k, x.bytes((k.y * kWordBytes) + k.x, row),
                               weights.bytes(k.x, column, k.y));

    const Expr word = Halide::reinterpret<int32_t>(x.words(column, row));
    const Expr pairs = (word & 0xFF00FF) + ((word >> 8) & 0xFF00FF);
    along = {
        sums_of_rows(define("byte_sums", {column, row}, (pairs & 0xFFFF) + (pairs >> 16)), words)};
    const Expr sum =
        value(product.total) - once_a_row("zeros", kWeightZero * value(along[0].found));

    // A sum of 255 * 127 * depth still fits once it is shifted up by this.
    const Expr shift = Halide::count_leading_zeros(depth - 1) - 17;
    const Expr sum_range =
        weights.range * (Halide::cast<float>(shifted_down(1 << 30, shift)) * (2.0F / 127));
    const Expr of_sum = once_a_row("of_sum", x.step(row) * sum_range);
    const Expr of_offset = once_a_row("of_offset", x.offset(row) * (sum_range * (1.0F / 256)));
    const auto bits = [](const Expr& x) { return Halide::reinterpret<int32_t>(x); };
    const Expr most = bits(of_sum + Halide::abs(of_offset) + weights.bias_range);
    range = define("range", {row},
                   Halide::reinterpret<float>(
                       Halide::select(most < bits(wanted_range / 2), bits(wanted_range), most)));
    const Func inverse = define("inverse_range", {row}, 1.0F / Halide::max(value(range), 1e-37F));
    const Func sum_fraction = define("sum_fraction", {row}, multiplier(of_sum * value(inverse)));
    const Func offset_fraction =
        define("offset_fraction", {row}, multiplier(of_offset * value(inverse)));
    bias_fraction =
        define("bias_fraction", {row},
               Halide::select(has_bias, multiplier(weights.bias_range * value(inverse)), 0));
    for_each_row.insert(for_each_row.end(),
                        {range, inverse, sum_fraction, offset_fraction, bias_fraction});

    const Expr unscaled =
        times(shifted_up(sum, shift), value(sum_fraction)) +
        times(shifted_up(weights.total(column), shift + 8), value(offset_fraction));
    const Expr bias =
        Halide::select(has_bias, times(weights.bias(column), value(bias_fraction)), 0);
    values = define("values", {column, row}, times(unscaled, weights.peak(column)) + bias);
  }
};

struct WideWeights {
  Func values;  // (column, depth)
  Func peak;
  Expr range;
  Func bias;
  Expr bias_range;
};

// The same product with no quantising. The sizes of a token's values are scaled to add up to full
// scale, so no sum overflows.
struct WideLinear : RowWise {
  Func scaled;
  Func range;
  Product product;
  Func values;

  WideLinear(const Func& x, const Func& x_range, const WideWeights& weights, const Expr& depth) {
    // kMostFixedTerms sizes can be added up in units of that many steps.
    const AlongRows units =
        sums_of_rows(define("units", {column, row}, size_of(value(x)) / kMostFixedTerms), depth);
    const Expr part =
        Halide::cast<float>(value(units.found) + depth) * (kMostFixedTerms / kFullScale);
    scaled = define("scaled", {column, row}, amplified(value(x), 1.0F / part));

    const RDom k(0, depth, "k");
    const Expr shift = headroom(weights.peak(column));
    Func total = define("product", {column, row}, 0);
    total(column, row) += times(shifted_up(weights.values(column, k), shift), scaled(k, row));
    product = {{total, k}};

    const Expr of_sum = x_range(row) * weights.range * (2 * part);
    range = define("range", {row}, of_sum + weights.bias_range);
    const Func sum_fraction = define("sum_fraction", {row}, fraction_of(of_sum, value(range)));
    const Func bias_fraction =
        define("bias_fraction", {row}, fraction_of(weights.bias_range, value(range)));
    values = define("values", {column, row},
                    times(shifted_down(value(total), shift), value(sum_fraction)) +
                        times(weights.bias(column), value(bias_fraction)));
    along = {units};
    for_each_row.insert(for_each_row.end(), {range, sum_fraction, bias_fraction});
    matrices = {scaled};
  }
};

// l2_softmax's first step: scores to logits of length 1, which counts as 1e-12 at the least.
struct UnitRows : RowWise {
  Func logits;

  UnitRows(const Func& scores, const Func& range, const Expr& columns) {
    // With the peak here, kMostFixedTerms squares can be added up.
    constexpr float top = 1 << 23;
    const AlongRows peak = peaks_of_rows(scores, columns);
    const Expr to_top = once_a_row("to_top", top / Halide::max(value(peak.found), 1));
    const Expr scaled = amplified(value(scores), to_top, true);
    const AlongRows squares =
        sums_of_rows(define("squares", {column, row}, times(scaled, scaled)), columns);
    const Expr length = Halide::sqrt(value(squares.found) * 2147483648.0F) / to_top;
    const Expr gain = kOne * range(row) / Halide::max(length * range(row), 1e-12F * kFullScale);
    logits =
        define("logits", {column, row},
               Halide::select(column < columns, amplified(value(scores), gain), value(scores)));
    along = {peak, squares};
    matrices = {logits};
  }
};

}  // namespace extattn::algorithm::fixed
