// Winograd's 3 x 3 convolutions, as Lavin and Gray (2016) give them. Each makes a square tile of
// results from a square of pixels that is two wider. algorithm/convolutions.h has the transforms of
// the pixels and of the products.
#pragma once

#include <array>
#include <span>

namespace extattn::winograd {

// The large tile needs a quarter of the multiplications, and the small one four ninths.
inline constexpr int kLargeTile = 4;
inline constexpr int kSmallTile = 2;

constexpr int side_for(int tile) { return tile + 2; }

// The share of each of a line's three taps in one of its terms.
using Shares = std::array<float, 3>;

inline constexpr std::array<Shares, side_for(kLargeTile)> kLargeFilter{
    {{1.0F / 4, 0, 0},
     {-1.0F / 6, -1.0F / 6, -1.0F / 6},
     {-1.0F / 6, 1.0F / 6, -1.0F / 6},
     {1.0F / 24, 1.0F / 12, 1.0F / 6},
     {1.0F / 24, -1.0F / 12, 1.0F / 6},
     {0, 0, 1}}};
inline constexpr std::array<Shares, side_for(kSmallTile)> kSmallFilter{
    {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};

constexpr std::span<const Shares> filter_transform(int tile) {
  return tile == kLargeTile ? std::span<const Shares>(kLargeFilter) : kSmallFilter;
}

}  // namespace extattn::winograd
