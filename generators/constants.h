// What the generators and the runtime must agree on.
#pragma once

#include <cstdint>

namespace extattn {

enum class Activation : std::uint8_t { none, relu, gelu };

// External Attention sums its columns over at most this many tokens at a time. Chunks never depend
// on the number of threads, so neither does the order of additions.
inline constexpr int kChunkTokens = 48;

// The largest index that a kernel reads from a table.
inline constexpr int kMaxTableIndex = 1 << 30;

inline constexpr int kColours = 3;

// Fraction bits of a resize filter's weights.
inline constexpr int kFilterBits = 22;

// A filter along x has a multiple of this many taps.
inline constexpr int kFilterTapGroup = 16;

}  // namespace extattn
