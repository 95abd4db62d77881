#pragma once

#include "runtime/operators/external_attention.h"
#include "runtime/operators/self_attention.h"

namespace extattn::runtime {

// External Attention on the low-passed tokens plus self-attention on the remainder.
class HybridAttention final : public Attention {
 public:
  [[nodiscard]] Status init(const Target& target, const extattn_hybrid_config& config);

  [[nodiscard]] size_t channels() const override { return external_.channels(); }
  [[nodiscard]] size_t multiply_adds_per_token(size_t tokens) const override;

 private:
  struct Scratch;
  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers) const;

  void measure_sample(Arena& arena, size_t tokens, size_t workers) const override;
  void run_sample(Rows<const float> x, const Destination& to, size_t tokens, Arena arena,
                  const Team& team) const override;

  void split(Rows<const float> x, Range chunk, size_t tokens, Rows<float> low,
             Rows<float> high) const;

  const Target* target_ = nullptr;
  ExternalAttention external_;
  SelfAttention self_;
};

}  // namespace extattn::runtime
