// Runs External Attention on samples of a few tokens, many to a chunk. Alone, each would leave most
// of a vector empty.
#pragma once

#include "runtime/common/arrays.h"
#include "runtime/cpu/external_attention.h"

namespace extattn::runtime {

class ShortSamples {
 public:
  ShortSamples(const ExternalAttention& attention, const Form& form, const extattn_call& call,
               Arena& arena);

  void run(Range samples) const;

 private:
  void run_chunk(Range samples) const;

  // Each sample's live tokens come first in its run of rows, and repeat to fill it.
  [[nodiscard]] size_t copy_in(size_t sample, Rows<float> rows) const;
  void copy_out(size_t sample, Rows<const float> y, const float* attention) const;

  const ExternalAttention* attention_;
  const extattn_call* call_;
  size_t sample_lanes_;
  size_t slots_;  // of all heads
  Strides strides_;
  bool is_in_place_;
  size_t rows_;  // of a chunk
  ExternalAttention::Scratch scratch_;
  Rows<float> x_;
  Rows<float> y_;
  Rows<float> weights_;
};

}  // namespace extattn::runtime
