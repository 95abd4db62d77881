// What the generators and the runtime must agree on.
#pragma once

#include <cstdint>
#include <limits>

namespace extattn {

enum class Activation : std::uint8_t { none, relu, gelu };

// What a product needs beside its operands, for each row of weights and for each token. See
// algorithm/numbers.h.
enum class FeatureTerm : std::uint8_t { bias, step, sum, lost_sum, count };
enum class TokenTerm : std::uint8_t { step, offset, count };

// Self-attention takes at most this many keys at a time. With the widest tile, their scores fill
// half of a 48 KiB L1 cache.
inline constexpr int kKeyBlock = 96;

enum class LowPass : std::uint8_t { tokens, channels, grid };

// External Attention sums its columns over at most this many tokens at a time. Chunks never depend
// on the number of threads, so neither does the order of additions.
inline constexpr int kChunkTokens = 64;

// The logit of what takes no part. Kernels are compiled to assume that nothing is infinite.
inline constexpr float kNoLogit = std::numeric_limits<float>::lowest();

// A softmax's floor is never lower than this, so kNoLogit gets no weight even where it stands
// alone.
inline constexpr float kNoFloor = -1e38F;

// In fixed point: the 32-bit lanes of a vector, which every matrix is padded to.
inline constexpr int kFixedLanes = 32;

// In fixed point no sum has more terms than this, so none overflows.
inline constexpr int kMostFixedTerms = 1 << 14;

// A fixed-point logit saturates at 2^13. The two below stand for kNoFloor and kNoLogit, and stay
// below every logit through a softmax.
inline constexpr int kMostFixedLogit = 1 << 29;
inline constexpr int kNoFixedFloor = -9 * (1 << 27);
inline constexpr int kNoFixedLogit = -11 * (1 << 27);

// The threads of every block on a GPU.
inline constexpr int kGpuThreads = 128;

// The floats in a GPU's widest load.
inline constexpr int kGpuVector = 4;

// No tile of a GPU has fewer tokens.
inline constexpr int kLeastGpuChunk = 16;

// A GPU keeps logits in rows of a multiple of this many tokens, which every tile divides.
inline constexpr int kLogitRowGroup = 128;

// A GPU counts a mask's live tokens in groups of this many.
inline constexpr int kRankGroup = 128;

// The largest index that a kernel reads from a table.
inline constexpr int kMaxTableIndex = 1 << 30;

inline constexpr int kColours = 3;

// Fraction bits of a resize filter's weights.
inline constexpr int kFilterBits = 22;

// A filter along x has a multiple of this many taps.
inline constexpr int kFilterTapGroup = 16;

}  // namespace extattn
