// How a CPU cuts up its work. The runtime and the planner both choose by these, so a generated
// operator has every kernel that it will call.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "generators/plan/constants.h"

namespace extattn {

// The first three are in the order of extattn_precision. Each of the others stands in for one.
enum class Arithmetic : std::uint8_t { plain, bf16, int8, paired, paired_int16, int7, count };

// As an extattn_precision.
constexpr int precision_of(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::paired:
      return static_cast<int>(Arithmetic::plain);
    case Arithmetic::paired_int16:
      return static_cast<int>(Arithmetic::bf16);
    case Arithmetic::int7:
      return static_cast<int>(Arithmetic::int8);
    default:
      return static_cast<int>(arithmetic);
  }
}

constexpr bool is_paired(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::paired || arithmetic == Arithmetic::paired_int16;
}

// The compiler divides by one of these with a shift, which matters between small kernels.
class PowerOfTwo {
 public:
  constexpr explicit PowerOfTwo(std::size_t value) : exponent_(std::countr_zero(value)) {}
  constexpr operator std::size_t() const { return std::size_t{1} << exponent_; }

 private:
  int exponent_;
};

// The accumulators of a matrix product.
struct Tile {
  int rows;
  int vectors;

  bool operator==(const Tile&) const = default;
};

// Below these, making the operands would cost what the product saves.
inline constexpr std::size_t kLeastBf16Width = 16;
inline constexpr std::size_t kLeastInt8Width = 32;
inline constexpr std::size_t kLeastPairedWidth = 32;

// Past this, a sum of 8-bit products could overflow 32 bits.
inline constexpr std::size_t kMostInt8Inputs = std::size_t{1} << 16;

// These stay in the first cache from one pass over them to the next.
inline constexpr std::size_t kFewFloats = 4096;

// Between these, 16-bit integers are faster than bf16 and at least as precise.
inline constexpr std::size_t kLeastInt16Inputs = 64;
inline constexpr std::size_t kMostInt16Inputs = 4096;

// The fastest that is as precise as `asked`. group_of(Arithmetic) gives the values in its word, or
// 0 if it is not to be had.
template <typename GroupOf>
constexpr Arithmetic choose_arithmetic(Arithmetic asked, std::size_t outputs, std::size_t inputs,
                                       const GroupOf& group_of) {
  using enum Arithmetic;
  const std::size_t width = std::min(outputs, inputs);
  Arithmetic best = width >= kLeastPairedWidth && group_of(paired) > 0 ? paired : plain;
  if (asked == plain) return best;
  if ((width >= kLeastBf16Width ||
       (inputs >= kLeastBf16Width / 2 && outputs >= 8 * kLeastBf16Width)) &&
      group_of(bf16) > 0)
    best = bf16;
  if (outputs >= kLeastPairedWidth && inputs >= kLeastInt16Inputs && inputs <= kMostInt16Inputs &&
      group_of(paired_int16) > 0)
    best = paired_int16;
  const bool suits_int8 = asked == int8 && width >= kLeastInt8Width && inputs <= kMostInt8Inputs;
  return suits_int8 && group_of(int8) > group_of(best) ? int8 : best;
}

// int7 has tokens of 7 bits, and takes two words of four at a step. Tokens that an activation has
// bounded below need no sign, so they are as precise as others are in 8 bits.
inline constexpr std::size_t kInt7Step = 8;
// With fewer outputs it saves little beside quantising, and in MobileNets those layers mind most.
inline constexpr std::size_t kLeastInt7Outputs = 128;
constexpr bool suits_int7(std::size_t outputs, std::size_t inputs, float least_input) {
  return least_input > kNoBound && outputs >= kLeastInt7Outputs && inputs >= kLeastInt8Width &&
         inputs <= kMostInt8Inputs && inputs % kInt7Step == 0;
}

// A single token is bound by loading the weights, which is fastest from many streams at once.
inline constexpr Tile kTileOfOneRow{1, 8};

// In half cycles, for one step along the depth. Cores issue as many loads as multiply-adds, need
// eight of those in flight, and spend about one more on the loop.
constexpr std::size_t step_cost(Tile tile) {
  return static_cast<std::size_t>(
      std::max({tile.rows * tile.vectors, tile.rows + tile.vectors + 1, 9}) + 1);
}

// Covers a range of vectors with tiles, by calling visit(entry, first, count). The best tile comes
// first and takes what it can, but avoids leaving one vector for the last, which is that narrow.
template <typename Entries, typename Visit>
constexpr void for_each_tile(const Entries& entries, std::size_t first, std::size_t end,
                             const Visit& visit) {
  for (std::size_t i = 0; first < end; ++i) {
    const auto width = static_cast<std::size_t>(entries[i].tile.vectors);
    std::size_t count = (end - first) / width * width;
    if (count > 0 && first + count + 1 == end && i + 2 < std::size(entries)) count -= width;
    if (count > 0) visit(entries[i], first, count);
    first += count;
  }
}

// Tokens go straight from their rows to an operand where those are whole vectors, and give at
// least one vector of words.
constexpr bool quantises_rows(std::size_t inputs, std::size_t group, std::size_t lanes) {
  return inputs % lanes == 0 && inputs >= group * lanes;
}

// A product that writes rows computes whole vectors of them. Where that would waste much, it makes
// a block, which is then turned.
constexpr bool turns_results(std::size_t outputs, std::size_t lanes) {
  return outputs % lanes != 0 && outputs < 8 * lanes;
}

// Samples of up to half a vector's tokens share their vectors, and need only one pass.
constexpr bool is_short(std::size_t tokens, std::size_t lanes) { return 2 * tokens <= lanes; }

// In plain f32 with this few outputs, a sum across the lanes for each result costs less than
// turning the tokens. Its tile is a vector of results, which for narrow vectors is too few to repay
// its loads.
constexpr bool takes_dot_products(std::size_t outputs, std::size_t inputs, std::size_t lanes) {
  return 5 * outputs <= inputs && outputs <= lanes * lanes / 2;
}

// The most tokens that External Attention takes at a time, for a product of this size.
constexpr std::size_t most_chunk_tokens(std::size_t inputs, std::size_t slots, std::size_t lanes) {
  const std::size_t width = inputs + slots;
  const std::size_t fitting = width <= 128 ? 192 : 128;
  return std::min<std::size_t>(width <= 1024 ? fitting : 64, kMostVectors * lanes);
}

// An even number of near-equal chunks keeps two workers equally busy. The number of threads has no
// say, so it cannot change the order of additions.
constexpr std::size_t chunk_tokens(std::size_t tokens, std::size_t most) {
  if (tokens <= std::max<std::size_t>(64, most / 2)) return most;
  const std::size_t pairs = (tokens + (2 * most) - 1) / (2 * most);
  const std::size_t groups = 2 * pairs * kTokenGroup;
  return (tokens + groups - 1) / groups * kTokenGroup;
}

}  // namespace extattn
