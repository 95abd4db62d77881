// Runs External Attention on samples of a few tokens, many to a chunk. Alone, each would leave most
// of a vector empty.
#pragma once

#include "runtime/cpu/external_attention.h"
#include "runtime/cpu/short_chunk.h"

namespace extattn::runtime {

class ShortSamples {
 public:
  ShortSamples(const ExternalAttention& attention, const Target& target, const Form& form,
               const extattn_call& call, Arena& arena);

  void run(Range samples) const;

 private:
  void run_chunk(Range samples) const;

  const ExternalAttention* attention_;
  const extattn_call* call_;
  size_t rows_;  // of a chunk
  ExternalAttention::Scratch scratch_;
  TokenArray x_;
  TokenArray y_;
  Rows<float> own_x_;
  Rows<float> own_y_;
  Rows<float> own_attention_;
};

}  // namespace extattn::runtime
