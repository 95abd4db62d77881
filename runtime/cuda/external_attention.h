// External Attention on a GPU, in three launches: weigh each chunk, find the columns' logsumexp,
// and read out. The weights are read as they are stored.
#pragma once

#include "runtime/common/arrays.h"
#include "runtime/common/memory.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/views.h"

namespace extattn::runtime::gpu {

struct AttentionKernels;

class ExternalAttention {
 public:
  // The call's arrays and weights are on the GPU, and every index into them fits in 31 bits. Its
  // samples are those of a batch from `first_sample`.
  ExternalAttention(const Device& device, const ExternalForm& form, const extattn_call& call,
                    size_t first_sample, Arena& arena);

  // The scratch that each sample needs, in floats, as far as it limits the samples of a launch.
  static size_t logit_floats(const ExternalForm& form, size_t tokens);

  void run(Queue& queue) const;

  // The backward pass uses the parts.
  void count_tokens(Queue& queue) const;
  void weigh(Queue& queue, const std::int64_t* chosen, const Steps& steps) const;
  void read_out(Queue& queue) const;

  // (token, slot, head, sample)
  [[nodiscard]] View<4> logits() const {
    return strided(logits_.data, Axis{call_->tokens, 1}, Axis{form_->slots, logits_.stride},
                   Axis{form_->heads, form_->slots * logits_.stride},
                   Axis{call_->batch, form_->all_slots() * logits_.stride});
  }
  [[nodiscard]] Rows<float> logit_rows() const { return logits_; }
  [[nodiscard]] View<5> logits_in_chunks(size_t chunk_tokens, size_t chunks) const;

  // (slot, chunk, head, sample)
  [[nodiscard]] View<4> for_each_chunk(float* sums, size_t slots, size_t chunks) const;

  // Calls a kernel of the last steps, with the arguments that come after theirs.
  template <typename Kernel, typename... Arguments>
  void finish(Queue& queue, Kernel kernel, Arguments&&... arguments) const {
    const ExternalForm& form = *form_;
    const extattn_call& call = *call_;
    kernel(&queue, logits(), form.steps.has_column_step,
           view(Rows<float>{logsumexp_, form.all_slots()}, form.slots, form.heads, call.batch),
           form.steps.ends_with_rows, form.steps.row_floor,
           static_cast<std::int32_t>(form.scale_by_tokens ? call.tokens : 1),
           live_counts_ != nullptr, view(live_counts_, call.batch), call.dropout, call.seed,
           static_cast<std::uint32_t>(first_sample_ * call.tokens), arguments...);
  }

 private:
  [[nodiscard]] bool is_gated() const;
  [[nodiscard]] size_t per_sample(size_t floats) const;
  const std::int64_t* choose_slots(Queue& queue) const;

  const Kernels* kernels_;
  const ExternalForm* form_;
  const extattn_call* call_;
  size_t first_sample_;
  extattn_typed arrays_;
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
