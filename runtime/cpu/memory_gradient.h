// The gradient of one memory: a product whose depth is a chunk's tokens.
#pragma once

#include "runtime/cpu/linear.h"

namespace extattn::runtime {

// Adds the rows of each of some vectors to `sums`, in order.
inline void add_rows(const Target& target, Lanes<const float> terms, size_t rows, size_t vectors,
                     float* sums) {
  if (rows == 0) return;
  call_kernel(target.add_rows, rows, vectors, terms.data, terms.row_stride, terms.vector_stride,
              sums, sums);
}

class MemoryGradient {
 public:
  // Each may be null. The vectors are padded to whole ones of the target's.
  struct Sums {
    float* products;  // [slots, channels]
    float* of_slots;
    float* of_channels;
  };

  // For up to this many tokens.
  MemoryGradient(const Cpu& cpu, size_t slots, size_t channels, size_t tokens, Arena& arena);

  // Adds each token's part. `by_slot` is a block. Both must be finite for every token.
  void add(Rows<const float> by_slot, Tokens<const float> by_channel, size_t tokens,
           const Sums& sums, const Ahead& ahead) const;

 private:
  // The channels that meet all the slots while they are in the first cache.
  static constexpr size_t kPanelChannels = 64;

  Cpu cpu_;
  size_t slots_;
  size_t channels_;
  Block turned_;  // with the slots in its lanes
  Operand operand_;
  std::byte* panel_;
};

}  // namespace extattn::runtime
