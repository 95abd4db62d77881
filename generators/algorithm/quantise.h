// Turns floats into the operand of a product.
//
// Each token, and each row of weights, is a line that is quantised on its own as it arrives, so
// nothing needs calibrating.
//
//   Numbers   A line's values                   A token's offset      A row of weights' offset
//   integers  scale * word + offset             as on the left        the sum of its words
//   bf16      word                              none                  none
//   paired    scale * word, of about length 1   less the sum of its pairs' products, for both
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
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

// Words out of the low bits of each place's value.
inline Expr word_of(int group, const std::function<Expr(int place)>& bits_at) {
  Expr word = Halide::cast<uint32_t>(0);
  for (int place = 0; place < group; ++place)
    word = word ^ (bits_at(place) << (place * 32 / group));
  return word;
}

// Words of rows that follow one another. Zeros fill up the last.
inline Expr word_of_rows(const Func& bits, int group, const Expr& rows) {
  return word_of(group, [&](int place) {
    const Expr at = (row * group) + place;
    const Expr own = value_at(bits, row, Halide::min(Halide::likely(at), rows - 1));
    return Halide::select(Halide::likely(at < rows), own & ((1 << (32 / group)) - 1), 0);
  });
}

// The bytes for values up to `largest` in size and none below `least`. What an activation has
// bounded below so gets the bit that its sign would take.
struct ByteRange {
  Expr lowest;
  Expr step;

  ByteRange(const Expr& largest, const Expr& least, const Numbers& numbers)
      : lowest(Halide::max(least, -largest)) {
    // One step is left over, so that 0 can be exact and neither end can round out of the range.
    const float per_step = 1.0F / (numbers.have_short_sums ? 126.0F : 254.0F);
    step = (largest * per_step) - (lowest * per_step);
  }

  // The byte that stands for 0.
  [[nodiscard]] Expr zero(const Expr& inverse_step) const {
    return exactly(Halide::Internal::Call::strict_sub, step.type(),
                   exactly(Halide::Internal::Call::strict_add, step.type(),
                           0.75F - (lowest * inverse_step), kRounder),
                   kRounder);
  }
};

// A block of lines, whose depth runs down the rows.
class Quantise {
 public:
  std::vector<Reduction> statistics;  // of each line
  std::vector<Func> found;            // their results
  std::vector<Func> for_each_line;    // what follows from those
  Func packed;                        // the words, for a schedule to stage
  Func words;
  Reduction pair_sum;  // of the words, if they are paired
  Func scale = line("scale", 1.0F);
  Func offset = line("offset", 0.0F);
  Func size;  // a token's: the square of what its error grows with; a row of weights': its sum

  // `column_sizes` are the mean squares of the weights that each channel will meet. No value is
  // below `least`.
  static Quantise tokens(const Func& matrix, const Expr& depth, const Numbers& numbers,
                         const Func& column_sizes, const Expr& least) {
    Quantise made(depth, numbers, false);
    const Expr x = value(matrix);
    if (numbers.are_paired) {
      const Expr squared_length = made.find({Fold::sum(x * x)})[0];
      made.to_pairs(x, Halide::sqrt(squared_length), 1.0F);
      made.size = line("size", squared_length);
    } else if (numbers.are_integers()) {
      const ByteRange range(as_float(made.find({Fold::max(size_bits(x))})[0]), least, numbers);
      made.scale = line("scale", range.step);
      const Expr inverse = made.inverse_of(value(made.scale));
      made.to_bytes(x, inverse, made.once_a_line("zero", range.zero(inverse)), 0.0F);
      made.size = line("size", value(made.scale) * value(made.scale));
    } else {
      made.to_floats(x);
      made.size = line("size", made.find({Fold::sum(x * x * column_sizes(row))})[0]);
    }
    return made;
  }

  static Quantise weights(const Func& matrix, const Expr& depth, const Numbers& numbers) {
    Quantise made(depth, numbers, true);
    const Expr x = value(matrix);
    std::vector folds{Fold::sum(x)};
    if (numbers.are_paired || numbers.are_integers()) folds.push_back(Fold::max(size_bits(x)));
    if (numbers.are_paired) folds.push_back(Fold::sum(Halide::abs(x)));
    const std::vector<Expr> totals = made.find(folds);
    made.size = line("size", totals[0]);
    if (numbers.are_paired) {
      // This mean of two other norms is a little over the length, and cannot overflow or vanish.
      made.to_pairs(x, Halide::sqrt(as_float(totals[1])) * Halide::sqrt(totals[2]), 1.0F);
    } else if (numbers.are_integers()) {
      Expr largest = as_float(totals[1]);
      if (numbers.have_short_sums) largest = Halide::max(largest, made.most_in_a_short_sum(matrix));
      const Expr bits = rounded_bits(x * made.inverse_step(largest), kRounder);
      made.pack(bits);
      const Expr kept = Halide::cast<int32_t>(bits << 16) >> 16;
      made.offset = line("offset", Halide::cast<float>(made.find({Fold::sum(kept)})[0]));
    } else {
      made.to_floats(x);
    }
    return made;
  }

  // The lines are weights * factor - centre. Attention is often nearly uniform, and taking off the
  // centre keeps the bits for what differs. A line's factor follows from its sum, or else is 1.
  static Quantise attention(const Func& weights, const Expr& depth, const Numbers& numbers,
                            const std::function<Expr(const Expr& sum)>& factor_for,
                            const Expr& centre) {
    Quantise made(depth, numbers, false);
    const Expr x = value(weights);
    std::vector<Fold> folds;
    if (numbers.are_paired) {
      folds = {Fold::sum(x * x)};
    } else if (numbers.are_integers()) {
      const Expr bits = Halide::reinterpret<uint32_t>(x);
      folds = {Fold::min(bits), Fold::max(bits)};
    }
    if (factor_for || numbers.are_paired) folds.push_back(Fold::sum(x));
    const std::vector<Expr> totals = made.find(folds);
    const Expr factor = factor_for ? made.once_a_line("factor", factor_for(totals.back())) : 1.0F;
    if (numbers.are_paired) {
      const Expr middle = made.once_a_line("middle", centre / factor);
      // The margin covers the rounding of the two sums, which nearly cancel.
      const Expr squared_length =
          (totals[0] * (1 + 0x1p-12F)) + (middle * ((middle * depth) - (2 * totals[1])));
      made.to_pairs(x - middle, Halide::sqrt(Halide::abs(squared_length)), factor);
    } else if (numbers.are_integers()) {
      made.from_least_to_greatest(x, as_float(totals[0]), as_float(totals[1]), factor, centre);
    } else {
      made.to_floats((x * factor) - centre);
    }
    return made;
  }

 private:
  // Two words that are this long can be added in 16 bits, and their product fits in 32.
  static constexpr float kInt16Length = 16000;

  Quantise(Expr depth, const Numbers& numbers, bool pads_with_zeros)
      : depth_(std::move(depth)), numbers_(numbers), pads_with_zeros_(pads_with_zeros) {}

  static Func line(const std::string& name, const Expr& definition) {
    return define(name, {column, vector}, definition);
  }
  static Expr as_float(const Expr& bits) { return Halide::reinterpret<float>(bits); }
  static Expr rounded_bits(const Expr& x, const Expr& rounder) {
    return Halide::reinterpret<uint32_t>(x + rounder);
  }

  std::vector<Expr> find(const std::vector<Fold>& folds, const Expr& rows = {}) {
    if (folds.empty()) return {};
    const Reduction& totals =
        statistics.emplace_back(fold_rows("statistics", folds, rows.defined() ? rows : depth_));
    found.emplace_back("found")(column, vector) = Halide::Tuple(values(totals.total));
    return values(found.back());
  }

  Expr once_a_line(const std::string& name, const Expr& definition) {
    return value(for_each_line.emplace_back(line(name, definition)));
  }

  Expr inverse_of(const Expr& step) {
    return once_a_line("inverse", 1.0F / Halide::max(step, 1e-37F));
  }

  // Sets the scale for bytes of either sign.
  Expr inverse_step(const Expr& largest) {
    scale = line("scale", largest / 127);
    return inverse_of(value(scale));
  }

  [[nodiscard]] Expr word_count() const {
    return (depth_ + numbers_.group() - 1) / numbers_.group();
  }

  // Tokens of up to 127 keep a sum within 16 bits if its four weights of either sign add up to at
  // most 258, and rounding them may add 2. This is the weight that would then be 127.
  Expr most_in_a_short_sum(const Func& weights) {
    const auto of_half = [&](int half) {
      Expr sizes = 0.0F;
      Expr sum = 0.0F;
      for (int i = 0; i < 4; ++i) {
        const Expr weight =
            value_at(weights, row, (((2 * half) + (i / 2)) * word_count()) + (2 * row) + (i % 2));
        sizes += Halide::abs(weight);
        sum += weight;
      }
      return (sizes + Halide::abs(sum)) * (127.0F / 256 / 2);
    };
    const Expr most = size_bits(Halide::max(of_half(0), of_half(1)));
    return as_float(find({Fold::max(most)}, word_count() / 2)[0]);
  }

  // A line is cut into equal runs, one for each place in a word, so that packing needs no shuffle.
  // Only the last run can be short. `above` is what every value has above its own bits.
  void pack(const Expr& bits, uint32_t above = 0, uint32_t flipped = 0) {
    const int group = numbers_.group();
    const Func all = define("bits", kBlock, bits);
    const Expr word = word_of(group, [&](int place) {
      const Expr at = (place * word_count()) + row;
      const bool may_be_short = place > 0 && place == group - 1;
      Expr own =
          value_at(all, row, may_be_short ? Halide::min(Halide::likely(at), depth_ - 1) : at);
      if (!pads_with_zeros_ || group == 1) {
        flipped ^= above << (place * 32 / group);
        return own;
      }
      return Halide::select(Halide::likely(at < depth_), own & ((1 << (32 / group)) - 1), 0);
    });
    packed = define("packed", kBlock, word ^ Expr(flipped));
    words = copy_of("words", packed);
  }

  void to_floats(const Expr& x) {
    pack(numbers_.are_plain() ? Halide::reinterpret<uint32_t>(x) : bfloat_bits(x));
  }

  void to_pairs(const Expr& x, const Expr& length, const Expr& factor) {
    const bool rounds = numbers_.are_integers();
    const Expr step = once_a_line("step", length / (rounds ? kInt16Length : 1));
    scale = line("scale", step * factor);
    const Expr scaled = x * inverse_of(step);
    if (rounds) {
      pack(rounded_bits(scaled, kRounder) & 0xFFFF);
    } else {
      pack(Halide::reinterpret<uint32_t>(scaled));
    }
    const auto pair_at = [&](int place) {
      const auto of = [&](const Expr& word) {
        const Expr bits = value_at(words, row, word);
        return rounds ? Halide::reinterpret<int32_t>(bits << (16 * place)) >> 16 : as_float(bits);
      };
      return of(3 * row) * of((3 * row) + 1);
    };
    pair_sum = fold_rows("pair_sum", {Fold::sum(rounds ? pair_at(0) + pair_at(1) : pair_at(0))},
                         word_count() / 3);
    offset = line("offset", as_float(-value(pair_sum.total)));
  }

  // The bytes span those, but for a step to round into.
  void from_least_to_greatest(const Expr& x, const Expr& least, const Expr& greatest,
                              const Expr& factor, const Expr& centre) {
    // Equal values still get a step, so that their zero point is an integer that a float holds.
    const Expr step = once_a_line("step", ((greatest - least) / 253) + (greatest * 0x1p-20F));
    const Expr inverse = inverse_of(step);
    scale = line("scale", step * factor);
    to_bytes(x, inverse,
             once_a_line("zero", exactly(Halide::Internal::Call::strict_sub, step.type(),
                                         (kRounder + 1) - (least * inverse), kRounder)),
             centre);
  }

  // `zero` is the byte, or the integer below the bytes, that stands for 0.
  void to_bytes(const Expr& x, const Expr& inverse, const Expr& zero, const Expr& centre) {
    const bool is_signed = numbers_.tokens == Halide::Int(8);
    offset = line("offset", (((is_signed ? 128.0F : 0.0F) - zero) * value(scale)) - centre);
    pack(rounded_bits(x * inverse, once_a_line("rounder", zero + kRounder)),
         std::bit_cast<uint32_t>(kRounder), is_signed ? 0x80808080U : 0);
  }

  Expr depth_;
  Numbers numbers_;
  bool pads_with_zeros_;  // or else with the last value
};

// A convolution's input. A patch crosses lines, so there is one scale for all of it.
struct QuantiseImage {
  Reduction largest;  // undefined for floats
  Func terms;         // the scale, the offset, and the value that stands for 0
  Func values;

  QuantiseImage(const Func& image, const Expr& count, const Numbers& numbers, const Expr& least) {
    Expr bits = bfloat_bits(image(column));
    Expr scale = 1.0F;
    Expr zero = 0.0F;
    if (numbers.are_integers()) {
      largest = max_along("largest", define("sizes", {column}, size_bits(image(column))),
                          {column, count}, {}, 0);
      const ByteRange range(Halide::reinterpret<float>(largest.total()), least, numbers);
      scale = range.step;
      const Expr inverse = 1.0F / Halide::max(scale, 1e-37F);
      zero = range.zero(inverse) - (numbers.tokens == Halide::Int(8) ? 128 : 0);
      const Expr rounder = exactly(Halide::Internal::Call::strict_add, zero.type(), zero, kRounder);
      bits = Halide::reinterpret<uint32_t>((image(column) * inverse) + rounder);
    }
    terms = define("terms", {column}, Halide::mux(column, {scale, -zero * scale, zero}));
    values = define("values", {column}, Halide::cast(Halide::UInt(numbers.tokens.bits()), bits));
  }
};

// Self-attention's operands in bf16: a word's values lie along a row, or else down a column.
struct ToBfloats {
  Func words;

  ToBfloats(const Func& matrix, const Expr& rows, bool pairs_rows) {
    const Func bits = define("bits", {column, row}, bfloat_bits(matrix(column, row)));
    words = define("words", {column, row},
                   pairs_rows ? word_of_rows(bits, 2, rows) : Halide::cast<uint16_t>(value(bits)));
  }
};

}  // namespace extattn::algorithm
