// The numbers that a matrix product works in, and how floats are narrowed to them.
//
// An instruction multiplies a word of each operand: a group of values that follow one another along
// the depth. Each token, and each row of weights, is narrowed on its own as it arrives, so nothing
// needs calibrating:  value = step * narrow + offset.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

struct Numbers {
  Halide::Type tokens;
  Halide::Type weights;

  [[nodiscard]] int group() const { return 32 / tokens.bits(); }
  [[nodiscard]] bool are_integers() const { return tokens.is_int_or_uint(); }
  [[nodiscard]] Halide::Type sum() const {
    return are_integers() ? Halide::Int(32) : Halide::Float(32);
  }

  // A product of `words` words, in each of `lines` runs. The domain's axes are the place in a word,
  // the word and the line.
  [[nodiscard]] RDom depth(const std::string& name, const Expr& words,
                           const Expr& lines = 1) const {
    return {0, group(), 0, words, 0, lines, name};
  }

  [[nodiscard]] Product multiply(const std::string& name, const RDom& depth, const Expr& left,
                                 const Expr& right) const {
    Product product =
        algorithm::multiply(name, depth, Halide::cast(sum(), left), Halide::cast(sum(), right));
    product.group = group();
    return product;
  }

  // What all the inputs share, their `mean`, should meet the weights' exact sum. Where the results'
  // own common part is small, the narrow sum's error would swamp them.
  [[nodiscard]] Expr with_lost_sum(const Expr& bias, const Expr& mean, const Expr& lost) const {
    using Halide::Internal::Call;
    const Halide::Type real = Halide::Float(32);
    if (group() == 1) return bias;
    return exactly(Call::strict_add, real, bias, exactly(Call::strict_mul, real, mean, lost));
  }

  // From a product of narrow numbers to that of the floats which they stand for, plus a bias. The
  // order is fixed, or else a token's place in its tile could change its last bit.
  [[nodiscard]] Expr widen(const Expr& product, const Expr& token_step, const Expr& token_offset,
                           const Expr& weight_step, const Expr& weight_sum,
                           const Expr& bias) const {
    using Halide::Internal::Call;
    const Halide::Type real = Halide::Float(32);
    const Expr scaled =
        are_integers()
            ? exactly(Call::strict_mul, real, Halide::cast(real, product), token_step) * weight_step
            : product;
    return exactly(Call::strict_add, real, scaled,
                   group() > 1 ? (token_offset * weight_sum) + bias : bias);
  }
};

// The high half of the result is x as a bfloat16. Enlarging x by half a step, on average, rounds it
// as well as adding to its bits would, and cannot carry a NaN into zero.
inline Expr bfloat_bits(const Expr& x) { return Halide::reinterpret<uint32_t>(x * 1.0028F) >> 16; }

// Words out of values whose depth runs down the rows.
inline Expr word_of_rows(const Func& bits, int group, const Expr& rows) {
  const int width = 32 / group;
  Expr word = Halide::cast<uint32_t>(0);
  for (int place = 0; place < group; ++place) {
    const Expr at = (row * group) + place;
    const Expr low_bits = bits(column, Halide::min(at, rows - 1)) & ((1 << width) - 1);
    word = word | (Halide::select(at < rows, low_bits, 0) << (place * width));
  }
  return word;
}

// What is being narrowed.
enum class Values : std::uint8_t {
  inputs,     // of either sign
  image,      // the same, with one step for all the lines, since a patch crosses them
  attention,  // never negative, and often nearly equal, so what they share goes into the offset
  weights,    // with no offset: the sum of the row takes its place
};

struct Narrow {
  std::vector<Reduction> extremes;  // none for floats
  std::vector<Func> found;          // their results
  Func inverse_step;
  Func step;
  Reduction sum;  // for weights
  Func offset;
  Func narrow;  // elements if the depth is dense, and otherwise words

  // `centre` is the offset for floats.
  Narrow(const Func& matrix, const Axis& depth, const Axis& line, const Numbers& numbers,
         Values values, const Expr& centre) {
    const Func bits = numbers.are_integers() ? to_integers(matrix, depth, line, values, numbers)
                                             : to_bfloats(matrix, line, centre);
    const Halide::Type type = values == Values::weights ? numbers.weights : numbers.tokens;
    const auto element = [&](const Expr& low_bits) {
      return Halide::reinterpret(type, Halide::cast(Halide::UInt(type.bits()), low_bits));
    };
    if (values == Values::weights) {
      sum =
          sum_along("weight_sum",
                    define("kept", {column, row},
                           numbers.are_integers() ? Halide::cast<float>(element(value(bits)))
                                                  : Halide::reinterpret<float>(value(bits) << 16)),
                    depth, line);
      offset = define("offset", {line.var}, value(sum.total) * value(step));
    }
    narrow = define("narrow", {column, row},
                    depth.var.same_as(row) ? word_of_rows(bits, numbers.group(), depth.extent)
                                           : element(value(bits)));
  }

 private:
  Func to_bfloats(const Func& matrix, const Axis& line, const Expr& centre) {
    step = define("step", {line.var}, 1.0F);
    offset = define("offset", {line.var}, centre);
    return define("bits", {column, row}, bfloat_bits(value(matrix) - centre));
  }

  // Floats of one sign are in the order of their bits, and there a NaN is the largest, so it
  // reaches the step.
  template <typename Combine>
  Expr find_extreme(const Func& matrix, const Axis& depth, const Axis& line, int start,
                    const Combine& combine) {
    const Func sizes =
        define("sizes", {column, row}, Halide::reinterpret<int32_t>(value(matrix)) & INT32_MAX);
    extremes.push_back(reduce("extreme", sizes, depth, line, start, combine));
    found.push_back(copy_of("found", extremes.back().total));
    return value(found.back());
  }

  Func to_integers(const Func& matrix, const Axis& depth, const Axis& line, Values values,
                   const Numbers& numbers) {
    const float lowest = numbers.tokens == Halide::Int(8) ? -128.0F : 0.0F;
    const auto as_float = [](const Expr& bits) { return Halide::reinterpret<float>(bits); };
    Expr largest = find_extreme(matrix, depth, line, 0,
                                [](const Expr& a, const Expr& b) { return Halide::max(a, b); });
    if (values == Values::image) largest = Halide::maximum(found.back()(RDom(0, line.extent)));
    Expr least = 0.0F;
    Expr zero = values == Values::weights ? 0.0F : lowest + 128;
    Expr exact_step = as_float(largest) / 127;
    if (values == Values::attention) {
      least =
          as_float(find_extreme(matrix, depth, line, INT32_MAX,
                                [](const Expr& a, const Expr& b) { return Halide::min(a, b); }));
      zero = lowest;
      exact_step = (as_float(largest) - least) / 255;
    }
    step = define("step", {line.var}, exact_step);
    offset = define("offset", {line.var}, least - (zero * exact_step));
    inverse_step = define("inverse_step", {line.var}, 1.0F / Halide::max(exact_step, 1e-37F));
    // Adding 1.5 * 2^23 rounds, and leaves the integer in the low bits.
    return define("bits", {column, row},
                  Halide::reinterpret<uint32_t>(((value(matrix) - least) * value(inverse_step)) +
                                                (12582912.0F + zero)));
  }
};

}  // namespace extattn::algorithm
