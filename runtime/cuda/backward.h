// External Attention's backward pass on a GPU. See generators/algorithm/gradients.h.
//
// With the memories swapped and transposed, and no normalisation, the forward pass's two products
// take y's gradient to the attention's, and the scores' gradient to x's.
#pragma once

#include "runtime/cuda/external_attention.h"
#include "runtime/cuda/memory_gradient.h"

namespace extattn::runtime::gpu {

class Backward {
 public:
  // As for ExternalAttention. Past the first sample, it adds to the weights' gradients.
  Backward(const Device& device, const ExternalForm& form, const extattn_call& call,
           size_t first_sample, Arena& arena);
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;

  void run(Queue& queue) const;

 private:
  void transpose(Queue& queue, const float* memory, size_t rows, size_t columns,
                 const float* transposed) const;
  void through_the_steps(Queue& queue, bool needs_scores_gradient) const;

  const ExternalForm* form_;
  const extattn_call* call_;
  bool adds_;
  size_t pairs_;  // of memories
  ExternalForm reverse_form_;
  extattn_weights reverse_weights_;
  extattn_typed reverse_arrays_;
  extattn_call reverse_call_;
  ExternalAttention forward_;  // its logits are the scores, and then the attention
  ExternalAttention reverse_;  // its logits are the attention's gradient, and then the scores'
  const GradientKernels* steps_;
  float* chunk_sums_;
  float* column_sums_;
  MemoryGradient of_mk_;
  MemoryGradient of_mv_;
  MemoryGradient of_key_bias_;
  MemoryGradient of_value_bias_;
};

}  // namespace extattn::runtime::gpu
