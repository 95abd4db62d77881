#pragma once

#include "runtime/operators/linear.h"

namespace extattn::runtime {

// An operator from [B, N, D] to [B, N, D]. This class spreads a batch over the workers, and each
// kind of attention says how to do one sample.
class Attention {
 public:
  Attention() = default;
  Attention(const Attention&) = delete;
  Attention& operator=(const Attention&) = delete;
  virtual ~Attention() = default;

  [[nodiscard]] virtual size_t channels() const = 0;
  [[nodiscard]] virtual size_t multiply_adds_per_token(size_t tokens) const = 0;

  // SIZE_MAX if no address space could hold it.
  [[nodiscard]] size_t workspace_bytes(size_t batch, size_t tokens, const Team& team) const;

  // y = attention(x) + residual. The residual may be null, or y.
  void run(const float* x, float* y, const float* residual, size_t batch, size_t tokens,
           void* workspace, const Team& team) const;

 private:
  struct Plan;
  [[nodiscard]] Plan plan(size_t batch, size_t tokens, const Team& team, Arena& arena) const;

  virtual void measure_sample(Arena& arena, size_t tokens, size_t workers) const = 0;
  virtual void run_sample(Rows<const float> x, const Destination& to, size_t tokens, Arena arena,
                          const Team& team) const = 0;
};

}  // namespace extattn::runtime
