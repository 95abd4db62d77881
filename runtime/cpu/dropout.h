#pragma once

#include "runtime/cpu/sample.h"

namespace extattn::runtime {

// Drops attention weights from one chunk. See generators/algorithm/dropout.h.
class Dropout {
 public:
  Dropout(const Target& target, const Sample& sample, Range chunk)
      : target_(&target), probability_(sample.dropout), seed_(sample.seed) {
    if (!is_on()) return;
    places_.fill(0);
    for (size_t i = 0; i < chunk.size(); ++i) {
      const size_t token = chunk.begin + i;
      places_[i] = static_cast<std::uint32_t>(
          sample.first_place + (sample.moved_from != nullptr ? sample.moved_from[token] : token));
    }
  }

  [[nodiscard]] bool is_on() const { return probability_ > 0; }

  // On one head's weights, or on their gradient.
  void apply(Block weights, size_t slots, size_t vectors, size_t first_slot) const {
    if (!is_on()) return;
    call_kernel(target_->drop, slots, vectors, weights.data, weights.stride, places_.data(),
                first_slot, seed_, probability_, weights.data);
  }

 private:
  const Target* target_;
  float probability_;
  std::uint64_t seed_;
  std::array<std::uint32_t, std::tuple_size_v<LiveLanes>> places_;
};

}  // namespace extattn::runtime
