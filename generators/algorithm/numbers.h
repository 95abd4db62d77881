// The numbers that a matrix product works in.
//
// An instruction multiplies a word of each operand: a group of values from along the depth.
// quantise.h makes the words.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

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
  // Tokens have 7 bits, and the weights are small enough that half of a word and the same half of
  // the next add up within 16 bits.
  bool have_short_sums = false;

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
    Product product = algorithm::multiply(name, depth, widened(left), widened(right), axes);
    product.group = group();
    return product;
  }

  // factors(place, word, line) gives a value of each operand.
  using Factors = std::function<std::pair<Expr, Expr>(const Expr&, const Expr&, const Expr&)>;
  [[nodiscard]] Product multiply(const Expr& words, const Expr& lines,
                                 const Factors& factors) const {
    const int together = have_short_sums ? 2 : 1;
    const RDom k = depth("k", words / together, lines);
    const auto term = [&](int word) {
      const auto [left, right] = factors(k.x, (k.y * together) + word, k.z);
      return widened(left) * widened(right);
    };
    Func total = define("product", kBlock, widened(0));
    total(kBlock) += have_short_sums ? term(0) + term(1) : term(0);
    return {{total, k}, group()};
  }

  // Of two blocks, with the terms of their lines.
  [[nodiscard]] Product multiply(const Expr& words, const Reader& left, const Reader& right,
                                 const Terms& token, const Terms& weight) const {
    if (are_paired) return multiply_in_pairs(words, left, right, token.offset, weight.offset);
    return multiply(words, 1, [&](const Expr& place, const Expr& word, const Expr&) {
      return std::pair(left(place, word), right(place, word));
    });
  }

  // From a product to that of the floats which its operands stand for, plus a bias. The order is
  // fixed, or else a token's place in its tile could change its last bit. Adding
  // `unseen_zero`, if there is one, stops a compiler from fusing the offsets' product.
  [[nodiscard]] Expr dequantise(const Expr& product, const Terms& token, const Terms& weight,
                                const Expr& bias, const Expr& unseen_zero) const {
    using Halide::Internal::Call;
    const Halide::Type real = Halide::Float(32);
    const Expr sum = Halide::cast(real, product);
    if (are_paired)
      return (exactly(Call::strict_mul, real, sum, token.scale) * weight.scale) + bias;
    if (!are_integers()) return exactly(Call::strict_add, real, sum, bias);
    Expr shift = exactly(Call::strict_mul, real, token.offset, weight.offset);
    if (unseen_zero.defined()) shift = exactly(Call::strict_add, real, shift, unseen_zero);
    return (((sum * token.scale) + shift) * weight.scale) + bias;
  }

 private:
  [[nodiscard]] Expr widened(const Expr& value) const {
    return Halide::cast(are_integers() ? Halide::Int(32) : Halide::Float(32), value);
  }

  // Winograd's inner product (1968) trades a multiplication for additions:
  //
  //   a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
  //
  // The last two terms are the operands' offsets. One such pair and one plain step keep a core's
  // adders as busy as its multipliers.
  [[nodiscard]] Product multiply_in_pairs(const Expr& words, const Reader& left,
                                          const Reader& right, const Expr& offset,
                                          const Expr& other_offset) const {
    const RDom k(0, group(), 0, 2, 0, words / 3, "k");
    const auto factor = [&](const Reader& own, const Reader& other) {
      return widened(Halide::select(k.y == 1, own(k.x, 3 * k.z) + other(k.x, (3 * k.z) + 1),
                                    own(k.x, (3 * k.z) + 2)));
    };
    const Halide::Type sum = widened(0).type();
    Func total = define("product", kBlock,
                        Halide::reinterpret(sum, offset) + Halide::reinterpret(sum, other_offset));
    total(kBlock) += factor(left, right) * factor(right, left);
    const RDom rest(0, group(), words / 3 * 3, words % 3, "rest");
    total(kBlock) += widened(left(rest.x, rest.y)) * widened(right(rest.x, rest.y));
    return {{total, k}, group(), rest};
  }
};

}  // namespace extattn::algorithm
