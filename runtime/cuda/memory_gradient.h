// A gradient that is a sum over the tokens: of a memory, or of a bias.
#pragma once

#include "runtime/common/arrays.h"
#include "runtime/common/memory.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {

struct GradientKernels;

// after = the sum of `rows` rows of `columns`, for each of the groups, and `after` itself if it
// `adds`.
void add_rows(Queue& queue, const float* terms, size_t columns, size_t rows, size_t groups,
              bool adds, float* after);

// x, or a gradient that is laid out like it.
struct TokenArray {
  const void* data;
  extattn_type type;
  Strides strides;
};

class MemoryGradient {
 public:
  // For each of the form's products, the gradient is `channels` x `slots`. A bias has one slot.
  struct Shape {
    size_t channels;
    size_t slots;
    bool is_per_sample = false;
    bool has_dense_slots = false;  // or else dense channels
  };

  // It does nothing where `gradient` is null.
  MemoryGradient(const Device& device, const ExternalForm& form, const extattn_call& call,
                 const Shape& shape, float* gradient, Arena& arena);

  // `weights` has a row for each slot of each head of each sample, or for a bias is null.
  void run(Queue& queue, const TokenArray& x, Rows<float> weights, bool adds) const;

 private:
  const ExternalForm* form_;
  const extattn_call* call_;
  Shape shape_;
  float* gradient_;
  const GradientKernels* kernels_;
  size_t sample_steps_;
  size_t part_steps_;
  size_t parts_;
  float* sums_;  // for each part
};

}  // namespace extattn::runtime::gpu
