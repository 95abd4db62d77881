// The numbers that a matrix product works in.
//
// An instruction multiplies a word of each operand: a group of values that follow one another along
// the depth. quantise.h makes the words.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// What stands between a line's words and the floats that they stand for.
struct Terms {
  Expr scale;
  Expr offset;
};

struct Numbers {
  Halide::Type tokens;
  Halide::Type weights;
  bool are_paired = false;

  // An operand's value at a place in a word.
  using Reader = std::function<Expr(const Expr& place, const Expr& word)>;

  [[nodiscard]] int group() const { return 32 / tokens.bits(); }
  [[nodiscard]] bool are_integers() const { return tokens.is_int_or_uint(); }
  [[nodiscard]] bool are_plain() const { return group() == 1 && !are_paired; }

  // A product of `words` words, in each of `lines` runs. The domain's axes are the place in a word,
  // the word and the line.
  [[nodiscard]] RDom depth(const std::string& name, const Expr& words,
                           const Expr& lines = 1) const {
    return {0, group(), 0, words, 0, lines, name};
  }

  [[nodiscard]] Product multiply(const std::string& name, const RDom& depth, const Expr& left,
                                 const Expr& right, const Vars& axes = {column, row}) const {
    const Halide::Type sum = are_integers() ? Halide::Int(32) : Halide::Float(32);
    Product product =
        algorithm::multiply(name, depth, Halide::cast(sum, left), Halide::cast(sum, right), axes);
    product.group = group();
    return product;
  }

  // Of two blocks.
  [[nodiscard]] Product multiply(const Expr& words, const Reader& left, const Reader& right) const {
    if (are_paired) return multiply_in_pairs(words, left, right);
    const RDom k = depth("k", words);
    return multiply("product", k, left(k.x, k.y), right(k.x, k.y), kBlock);
  }

  // From a product to that of the floats which its operands stand for, plus a bias. The order is
  // fixed, or else a token's place in its tile could change its last bit.
  [[nodiscard]] Expr dequantise(const Expr& product, const Terms& token, const Terms& weight,
                                const Expr& bias) const {
    using Halide::Internal::Call;
    const Halide::Type real = Halide::Float(32);
    if (are_paired) {
      const Expr sum =
          exactly(Call::strict_sub, real, exactly(Call::strict_sub, real, product, token.offset),
                  weight.offset);
      return (exactly(Call::strict_mul, real, sum, token.scale) * weight.scale) + bias;
    }
    if (!are_integers()) return exactly(Call::strict_add, real, product, bias);
    const Expr sum = (Halide::cast(real, product) * token.scale) +
                     exactly(Call::strict_mul, real, token.offset, weight.offset);
    return (sum * weight.scale) + bias;
  }

 private:
  // Winograd's inner product (1968) trades a multiplication for additions:
  //
  //   a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
  //
  // The last two terms are the operands' offsets. One such pair and one plain step keep a core's
  // adders as busy as its multipliers.
  static Product multiply_in_pairs(const Expr& words, const Reader& left, const Reader& right) {
    const RDom k(0, 2, 0, words / 3, 0, 1, "k");
    const auto factor = [&](const Reader& own, const Reader& other) {
      return Halide::select(k.x == 1, own(0, 3 * k.y) + other(0, (3 * k.y) + 1),
                            own(0, (3 * k.y) + 2));
    };
    Product product =
        algorithm::multiply("product", k, factor(left, right), factor(right, left), kBlock);
    product.rest = RDom(words / 3 * 3, words % 3, "rest");
    product.total(kBlock) += left(0, product.rest) * right(0, product.rest);
    return product;
  }
};

}  // namespace extattn::algorithm
