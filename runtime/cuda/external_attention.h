// External Attention on a GPU, in three launches: weigh each chunk, find the columns' logsumexp,
// and read out. The weights are read as they are stored.
#pragma once

#include "runtime/common/arrays.h"
#include "runtime/common/memory.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {

struct AttentionKernels;

class ExternalAttention {
 public:
  // The call's arrays and weights are on the GPU, and every index into them fits in 31 bits.
  ExternalAttention(const Device& device, const ExternalForm& form, const extattn_call& call,
                    const Strides& x_strides, Arena& arena);

  // The scratch that each sample needs, in floats, as far as it limits the samples of a launch.
  static size_t logit_floats(const ExternalForm& form, size_t tokens);

  void run(Queue& queue) const;

 private:
  [[nodiscard]] bool is_gated() const;
  [[nodiscard]] size_t per_sample(size_t floats) const;
  const std::int64_t* choose_slots(Queue& queue) const;
  void weigh(Queue& queue, const std::int64_t* chosen) const;
  void read_out(Queue& queue) const;

  template <typename Kernel, typename... Arguments>
  void finish(Queue& queue, Kernel kernel, Arguments&&... arguments) const;

  const Kernels* kernels_;
  const ExternalForm* form_;
  const extattn_call* call_;
  Strides x_strides_;
  const AttentionKernels* first_pass_;
  const AttentionKernels* second_pass_;
  size_t chunks_;
  Rows<float> logits_;  // for each slot of each head of each sample
  float* peaks_;
  float* totals_;
  float* logsumexp_;
  double* gate_sums_;
  std::int64_t* chosen_;
  std::int32_t* live_counts_;  // null unless they scale the attention, and a mask decides them
};

}  // namespace extattn::runtime::gpu
