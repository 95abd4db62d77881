#pragma once

#include "runtime/operators/attention.h"

namespace extattn::runtime {

// Drives the two passes of generators/algorithm/external_attention.h.
class ExternalAttention final : public Attention {
 public:
  struct Scratch {
    size_t chunk_tokens;
    Rows<float> weights;         // for each token
    Rows<float> chunk_sums;      // for each chunk
    Rows<float> inverse_totals;  // for each worker
    Rows<float> divided_values;  // for each worker
  };

  [[nodiscard]] Status init(const Target& target, const extattn_ea_config& config);

  [[nodiscard]] size_t channels() const override { return keys_.inputs(); }
  [[nodiscard]] size_t multiply_adds_per_token(size_t tokens) const override;

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers) const;

  // The first pass. x starts at the chunk's first token.
  void weigh(Rows<const float> x, Range chunk, const Scratch& scratch) const;

  // The second pass, once all the sample's tokens are weighed.
  void read_out(const Destination& to, Range part, size_t tokens, size_t worker,
                const Scratch& scratch) const;

 private:
  void measure_sample(Arena& arena, size_t tokens, size_t workers) const override;
  void run_sample(Rows<const float> x, const Destination& to, size_t tokens, Arena arena,
                  const Team& team) const override;

  // With fewer tokens it costs less to divide the weights, which are in cache and need no copy.
  [[nodiscard]] bool divides_values(size_t tokens) const { return tokens > 2 * channels(); }

  const Target* target_ = nullptr;
  PackedMatrix keys_;
  Linear values_;
};

}  // namespace extattn::runtime
