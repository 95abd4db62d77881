// What the generators and the runtime must agree on.
#pragma once

#include <cstdint>
#include <limits>

namespace extattn {

enum class Activation : std::uint8_t { none, relu, gelu, hardswish, silu };

// A CPU's kernels hold a copy of their loop for each case, and no network needs the others.
constexpr bool may_follow_residual(Activation activation) {
  return activation == Activation::none || activation == Activation::relu;
}

// Stands for the least value of inputs that may have any.
inline constexpr float kNoBound = std::numeric_limits<float>::lowest();

// The pixels of a line that a CPU's depthwise kernel takes at a time. It divides 224 / 32.
inline constexpr int kDepthwiseRun = 7;

// What a product needs beside its operands, for each row of weights and for each token. See
// algorithm/quantise.h.
enum class Term : std::uint8_t { scale, offset, size, bias };
inline constexpr int kTokenTerms = 3;
inline constexpr int kWeightTerms = 4;

// A CPU's kernel takes a block of at most this many vectors of tokens.
inline constexpr int kMostVectors = 16;

// A CPU's work is cut at multiples of this many tokens, which every vector and tile divides.
inline constexpr int kTokenGroup = 16;
inline constexpr int kMostTileRows = 8;

// Self-attention takes at most this many keys at a time. With the widest tile, their scores fill
// half of a 48 KiB L1 cache.
inline constexpr int kKeyBlock = 96;

enum class LowPass : std::uint8_t { tokens, channels, grid };

// The tokens that Hexagon's kernels, and a CPU's LayerNorm, take at a time.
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

// A GPU's block holds the scores of one head.
inline constexpr int kMostGpuSlots = 1024;

// No tile of a GPU has fewer tokens.
inline constexpr int kLeastGpuChunk = 16;

// No tile of a GPU is deeper.
inline constexpr int kMostGpuDepth = 64;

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
