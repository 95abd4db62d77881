#pragma once

#include "runtime/operators/external_attention.h"
#include "runtime/operators/self_attention.h"

namespace extattn::runtime {

// External Attention on the low-passed tokens plus self-attention on the remainder.
class HybridAttention {
 public:
  struct Scratch {
    ExternalAttention::Scratch external;
    SelfAttention::Scratch self;
    // A chunk for each worker: both parts are used up while they are in cache.
    Rows<float> low;
    Rows<float> high;
  };

  HybridAttention(const Cpu& cpu, const Form& form);

  void place(Arena& arena, Layouts layouts);
  void fill(const extattn_weights& weights);

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers, Layouts layouts) const;
  void run(const Sample& sample, const Scratch& scratch, const Team& team) const;

 private:
  void split(const Sample& sample, Range tokens, Rows<float> low, Rows<float> high) const;

  void set_limits(const Sample& sample, const Scratch& scratch) const;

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
