// External Attention's first products: from a chunk of tokens to each head's scores.
#pragma once

#include "runtime/cpu/chunk.h"

namespace extattn::runtime {

class Scorer {
 public:
  // Of one sample, for the guard.
  struct Limits {
    Rows<float> of_product;  // a vector for each
    Rows<float> probe;       // its tokens, where they must be copied
  };

  Scorer(const Cpu& cpu, const ExternalForm& form, bool is_guarded);

  void place(Arena& arena) { keys_.place(arena); }
  void fill(const extattn_weights& weights) { keys_.fill(weights.mk, weights.key_bias); }

  Limits take_limits(Arena& arena) const;
  [[nodiscard]] bool needs_limits(size_t tokens) const {
    return tokens > 0 && keys_.repays_limit(divide_up(tokens, target_->lanes));
  }

  // From the rows of a probe, or from the sample itself.
  void set_limits(const Probe& probe, Rows<const float> rows, Block panel,
                  const Limits& limits) const;
  void set_limits(const Sample& sample, Block panel, const Limits& limits) const;

  // One product's first `rows`. The limits are null if the sample needs none.
  void score(size_t product, size_t rows, ChunkInput& x, const Limits* limits, Block scores,
             const ChunkRoom& room, const Ahead& ahead) const;

  // All of them, for samples that each have a run of `sample_lanes`.
  void score_short_samples(size_t product, ChunkInput& x, size_t sample_lanes, Block scores,
                           const ChunkRoom& room, const Ahead& ahead) const;

 private:
  const Target* target_;
  ExternalForm form_;
  GuardedLinear keys_;
};

}  // namespace extattn::runtime
