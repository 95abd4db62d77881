// Turns floats into the operand of a product.
//
// Each token, and each row of weights, is a line that is quantised on its own as it arrives, so
// nothing needs calibrating.
//
//   Numbers   A line's values                   A token's offset      A row of weights' offset
//   integers  scale * word + offset             as on the left        the sum of its words
//   bf16      word                              none                  none
//   paired    scale * word, of about length 1   the sum of its pairs' products, for both
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "generators/algorithm/numbers.h"

namespace extattn::algorithm {

// The high half of the result is x as a bfloat16. Enlarging x by half a step, on average, rounds it
// as well as adding to its bits would, and cannot carry a NaN into zero.
inline constexpr float kHalfBfloatStep = 1.0028F;
inline Expr bfloat_bits(const Expr& x) {
  return Halide::reinterpret<uint32_t>(x * kHalfBfloatStep) >> 16;
}

// Adding this rounds a float to an integer, which it leaves in the low bits.
inline constexpr float kRounder = 12582912.0F;

// Floats of one sign are in the order of their bits, and there a NaN is the largest.
inline Expr size_bits(const Expr& x) { return Halide::reinterpret<int32_t>(x) & INT32_MAX; }

// Words out of bits whose depth runs down the rows. The last value fills up the last word, or if
// `pads_with_zeros`, zeros do.
inline Expr word_of_rows(const Func& bits, int group, const Expr& rows, bool pads_with_zeros) {
  const int width = 32 / group;
  Expr word = Halide::cast<uint32_t>(0);
  for (int place = 0; place < group; ++place) {
    const Expr at = (row * group) + place;
    Expr own = value_at(bits, row, Halide::min(Halide::likely(at), rows - 1));
    if (pads_with_zeros)
      own = Halide::select(Halide::likely(at < rows), own & ((1 << width) - 1), 0);
    word = word ^ (own << (place * width));
  }
  return word;
}

// A block of lines, whose depth runs down the rows.
class Quantise {
 public:
  Func source;                        // the floats, for a schedule to stage
  std::vector<Reduction> statistics;  // of each line
  std::vector<Func> found;            // their results
  std::vector<Func> for_each_line;    // what follows from those
  Reduction pair_sum;                 // of the words, if they are paired
  Func scale;
  Func offset;
  Func size;  // a token's: the square of what its error grows with; a row of weights': its sum
  Func words;

  // `column_sizes` are the mean squares of the weights that each channel will meet.
  static Quantise tokens(const Func& x, const Expr& depth, const Numbers& numbers,
                         const Func& column_sizes) {
    Quantise made(x, depth, numbers);
    made.of_either_sign(x, 1.0F, 0.0F, false);
    if (numbers.tokens.is_bfloat()) {
      const Func squares = define("squares", kBlock, value(x) * value(x) * column_sizes(row));
      made.size = line("size", made.find(sum_along("length", squares, made.depth_, {})));
    } else {
      made.size = line("size", value(made.scale) * value(made.scale));
    }
    return made;
  }

  static Quantise weights(const Func& matrix, const Expr& depth, const Numbers& numbers) {
    Quantise made(matrix, depth, numbers);
    made.of_either_sign(matrix, 1.0F, 0.0F, true);
    made.size = line("size", made.find(sum_along("sum", matrix, made.depth_, {})));
    return made;
  }

  // The lines are weights * factor - centre, with a factor for each. Attention is often nearly
  // uniform, and taking off the centre keeps the bits for what differs.
  static Quantise attention(const Func& weights, const Expr& depth, const Numbers& numbers,
                            const Expr& factor, const Expr& centre) {
    Quantise made(weights, depth, numbers);
    if (numbers.are_integers()) {
      made.never_negative(weights, factor, centre);
    } else {
      made.of_either_sign(weights, factor, centre, false);
    }
    return made;
  }

 private:
  Quantise(const Func& matrix, const Expr& depth, const Numbers& numbers)
      : source(copy_of("source", matrix)), depth_{row, depth}, numbers_(numbers) {}

  static Func line(const std::string& name, const Expr& definition) {
    return define(name, {column, vector}, definition);
  }

  Expr find(const Reduction& reduction) {
    statistics.push_back(reduction);
    return value(found.emplace_back(copy_of("found", reduction.total)));
  }

  Expr once_a_line(const std::string& name, const Expr& definition) {
    return value(for_each_line.emplace_back(line(name, definition)));
  }

  Expr largest_size(const Func& matrix) {
    const Func sizes = define("sizes", kBlock, size_bits(value(matrix)));
    return Halide::reinterpret<float>(find(max_along("largest", sizes, depth_, {}, 0)));
  }

  void of_either_sign(const Func& matrix, const Expr& factor, const Expr& centre,
                      bool are_weights) {
    const Expr centred = (value(source) * factor) - centre;
    if (numbers_.are_integers()) {
      to_integers(matrix, are_weights);
    } else if (numbers_.are_paired) {
      to_pairs(define("centred", kBlock, (value(matrix) * factor) - centre), centred);
    } else {
      scale = line("scale", 1.0F);
      offset = line("offset", 0.0F);
      const Func bits = define("bits", kBlock, bfloat_bits(centred));
      words = define("words", kBlock,
                     numbers_.are_plain()
                         ? Halide::reinterpret<uint32_t>(centred)
                         : word_of_rows(bits, numbers_.group(), depth_.extent, are_weights));
    }
  }

  // A line's length would overflow or vanish for floats of extreme size. This mean of two other
  // norms cannot, and is never far from it.
  void to_pairs(const Func& matrix, const Expr& staged) {
    const Func sizes = define("sizes", kBlock, Halide::abs(value(matrix)));
    const Expr length = Halide::sqrt(largest_size(matrix)) *
                        Halide::sqrt(find(sum_along("total_size", sizes, depth_, {})));
    scale = line("scale", length);
    const Expr inverse = once_a_line("inverse", 1.0F / Halide::max(value(scale), 1e-37F));
    words = define("words", kBlock, Halide::reinterpret<uint32_t>(staged * inverse));
    const auto word = [&](const Expr& at) {
      return Halide::reinterpret<float>(value_at(words, row, at));
    };
    const Func pairs = define("pairs", kBlock, word(3 * row) * word((3 * row) + 1));
    pair_sum = sum_along("pair_sum", pairs, {row, depth_.extent / 3}, {});
    offset = line("offset", value(pair_sum.total));
  }

  void to_integers(const Func& matrix, bool are_weights) {
    scale = line("scale", largest_size(matrix) / 127);
    const Expr inverse = once_a_line("inverse", 1.0F / Halide::max(value(scale), 1e-37F));
    if (!are_weights) {
      to_bytes(inverse, 128.0F, 0.0F);
      return;
    }
    const auto bits_of = [&](const Func& floats) {
      return define("bits", kBlock,
                    Halide::reinterpret<uint32_t>((value(floats) * inverse) + kRounder));
    };
    words = define("words", kBlock,
                   word_of_rows(bits_of(source), numbers_.group(), depth_.extent, true));
    const Func kept =
        define("kept", kBlock, Halide::cast<int32_t>(value(bits_of(matrix)) << 16) >> 16);
    offset = line("offset",
                  Halide::cast<float>(find(sum_along("sum", kept, depth_, {}, Halide::Int(32)))));
  }

  // The bytes span a line's least value to its greatest, but for a step to round into.
  void never_negative(const Func& matrix, const Expr& factor, const Expr& centre) {
    const Func bits = define("bits", kBlock, Halide::reinterpret<uint32_t>(value(matrix)));
    const auto as_float = [](const Expr& of) { return Halide::reinterpret<float>(of); };
    const Expr greatest = as_float(find(max_along("greatest", bits, depth_, {}, Expr(0U))));
    const Expr least = as_float(find(min_along("least", bits, depth_, Expr(UINT32_MAX))));
    // Equal values still get a step, so that their zero point is an integer that a float holds.
    const Expr step = once_a_line("step", ((greatest - least) / 253) + (greatest * 0x1p-20F));
    const Expr inverse = once_a_line("inverse", 1.0F / Halide::max(step, 1e-37F));
    scale = line("scale", step * factor);
    to_bytes(inverse,
             once_a_line("zero", exactly(Halide::Internal::Call::strict_sub, step.type(),
                                         (kRounder + 1) - (least * inverse), kRounder)),
             centre);
  }

  // `zero` is the byte, or the integer below the bytes, that stands for 0.
  void to_bytes(const Expr& inverse, const Expr& zero, const Expr& centre) {
    const bool is_signed = numbers_.tokens == Halide::Int(8);
    offset = line("offset", (((is_signed ? 128.0F : 0.0F) - zero) * value(scale)) - centre);
    const Expr rounder = once_a_line("rounder", zero + kRounder);
    const Func bits =
        define("bits", kBlock, Halide::reinterpret<uint32_t>((value(source) * inverse) + rounder));
    // Each byte has the rounder's bits above it, which land in known places.
    const int width = 32 / numbers_.group();
    uint32_t known = is_signed ? 0x80808080U : 0;
    for (int shift = 0; shift < 32; shift += width)
      known ^= std::bit_cast<uint32_t>(kRounder) << shift;
    words = define("words", kBlock,
                   word_of_rows(bits, numbers_.group(), depth_.extent, false) ^ Expr(known));
  }

  Axis depth_;
  Numbers numbers_;
};

// A convolution's input. A patch crosses lines, so there is one scale for all of it.
struct QuantiseImage {
  Reduction largest;  // undefined for floats
  Func terms;         // the scale and the offset
  Func values;

  QuantiseImage(const Func& image, const Expr& count, const Numbers& numbers) {
    Expr bits = bfloat_bits(image(column));
    Expr scale = 1.0F;
    const float zero = numbers.tokens == Halide::Int(8) ? 0 : 128;
    if (numbers.are_integers()) {
      largest = max_along("largest", define("sizes", {column}, size_bits(image(column))),
                          {column, count}, {}, 0);
      scale = Halide::reinterpret<float>(largest.total()) / 127;
      bits = Halide::reinterpret<uint32_t>((image(column) * (1.0F / Halide::max(scale, 1e-37F))) +
                                           (kRounder + zero));
    }
    terms = define("terms", {column}, Halide::select(column == 0, scale, -zero * scale));
    values = define("values", {column}, Halide::cast(Halide::UInt(numbers.tokens.bits()), bits));
  }
};

// Self-attention's operands in bf16: a word's values lie along a row, or else down a column.
struct ToBfloats {
  Func words;

  ToBfloats(const Func& matrix, const Expr& rows, bool pairs_rows) {
    const Func bits = define("bits", {column, row}, bfloat_bits(matrix(column, row)));
    words = define(
        "words", {column, row},
        pairs_rows ? word_of_rows(bits, 2, rows, true) : Halide::cast<uint16_t>(value(bits)));
  }
};

}  // namespace extattn::algorithm
