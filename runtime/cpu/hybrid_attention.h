#pragma once

#include "runtime/cpu/external_attention.h"
#include "runtime/cpu/self_attention.h"

namespace extattn::runtime {

// External Attention on the low-passed tokens plus self-attention on the remainder.
class HybridAttention {
 public:
  struct Scratch {
    ExternalAttention::Scratch external;
    SelfAttention::Scratch self;
    Rows<float> low;  // a chunk for each worker, which is used up while it is in cache
  };

  HybridAttention(const Cpu& cpu, const Form& form);

  void place(Arena& arena);
  void fill(const extattn_weights& weights);

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers, CallTraits call) const;
  void run(const Sample& sample, const Scratch& scratch, const Team& team) const;

  void split(const Sample& sample, Range tokens, Rows<float> low, Rows<float> high) const;

 private:
  // Gives self-attention's.
  [[nodiscard]] SizeLimit set_limits(const ExternalAttention::Passes& passes,
                                     const Scratch& scratch) const;

  // The sample as EA's gate must see it.
  [[nodiscard]] Sample low_passed(const Sample& sample, const Scratch& scratch,
                                  const Team& team) const;

  const Target* target_;
  size_t channels_;
  LowPass over_;
  size_t grid_width_;
  ExternalAttention external_;
  SelfAttention self_;
};

}  // namespace extattn::runtime
