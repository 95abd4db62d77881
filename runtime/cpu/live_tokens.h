// Brings a sample's live tokens together for an operator, and puts its results back in their
// places. An operator then spends nothing on padding, and gives the bits that it would give without
// it. Channels-first tokens cost more to move than to compute, so those keep their holes.
#pragma once

#include <cstdint>

#include "runtime/cpu/sample.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

// The tokens from a sample's first live one to its last.
struct LiveSpan {
  size_t first = 0;
  size_t count;
  Holes holes;

  // `places` has room for each token if there is a mask.
  LiveSpan(const extattn_call& call, size_t sample, std::uint32_t* places);
};

class LiveTokens {
 public:
  struct Scratch {
    std::uint32_t* places;
    float* x;  // where the operator cannot use the caller's arrays
    float* y;
  };

  // x and y are the batch's.
  static Scratch take_scratch(Arena& arena, const Form& form, const extattn_call& call,
                              const TokenArray& x, const TokenArray& y);

  LiveTokens(const Form& form, const extattn_call& call, size_t index, const TokenArray& x,
             const TokenArray& y, const Scratch& scratch);

  // Tokens that stay in their places are used where they are, if the operator can.
  [[nodiscard]] Sample gather(const Team& team) const;

  // Moves the results out to their tokens, and writes zeros for the others.
  void scatter() const;

 private:
  [[nodiscard]] size_t count() const {
    return span_.count - (moves_tokens_ ? span_.holes.count : 0);
  }
  void spread(const TokenArray& results, bool has_zeros_in_holes) const;
  [[nodiscard]] TokenArray attention() const;

  const Form* form_;
  const extattn_call* call_;
  size_t index_;
  TokenArray x_;
  TokenArray y_;
  Scratch scratch_;
  LiveSpan span_;
  bool moves_tokens_;
};

}  // namespace extattn::runtime
