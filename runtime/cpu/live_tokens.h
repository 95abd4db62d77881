// Brings a sample's live tokens together for an operator, and puts its results back in their
// places. An operator then spends nothing on padding, and gives the bits that it would give without
// it. Channels-first tokens cost more to move than to compute, so those keep their holes.
#pragma once

#include <cstdint>

#include "runtime/common/arrays.h"
#include "runtime/cpu/sample.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

class LiveTokens {
 public:
  struct Scratch {
    std::uint32_t* places;
    float* gathered;
  };

  static Scratch take_scratch(Arena& arena, const Form& form, const extattn_call& call);

  LiveTokens(const Form& form, const extattn_call& call, size_t index, const Scratch& scratch);

  // Tokens that stay in their places, with rows that a kernel can read, are used where they are.
  [[nodiscard]] Sample gather(const Team& team) const;

  // Moves the results out to their tokens, and writes zeros for the others.
  void scatter() const;

 private:
  [[nodiscard]] bool moves_tokens() const { return places_ != nullptr && holes_.mask == nullptr; }
  void scatter(float* results, size_t width, bool has_zeros_in_holes) const;

  const Form* form_;
  const extattn_call* call_;
  size_t index_;
  float* gathered_;
  Strides strides_;
  size_t first_ = 0;                       // where results are written
  size_t count_;                           // of the tokens that the operator sees
  const std::uint32_t* places_ = nullptr;  // null where the live tokens are one run
  Holes holes_;
};

}  // namespace extattn::runtime
