// Self-attention on a GPU. The scores of a block of queries go through the workspace.
#pragma once

#include "runtime/common/form.h"
#include "runtime/common/memory.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {

class SelfAttention {
 public:
  // The call is dense, and a sample's live tokens come first.
  SelfAttention(const SelfForm& form, const extattn_call& call, Arena& arena);

  // The largest scratch array of each sample, in floats.
  static size_t scratch_floats(const SelfForm& form, size_t tokens);

  // y = attention + addend + residual. Either may be null.
  void run(Queue& queue, const float* addend, const float* residual) const;

 private:
  void attend(Queue& queue, size_t first, size_t count) const;

  const SelfForm* form_;
  const extattn_call* call_;
  size_t block_;  // of queries
  Rows<float> qkv_;
  Rows<float> attended_;
  float* logits_;
};

}  // namespace extattn::runtime::gpu
