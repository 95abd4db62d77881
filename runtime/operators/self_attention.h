#pragma once

#include "runtime/operators/attention.h"

namespace extattn::runtime {

// Drives generators/algorithm/self_attention.h over the heads and blocks of queries.
class SelfAttention final : public Attention {
 public:
  struct Scratch {
    Rows<float> qkv;           // for each token
    Rows<float> attended;      // for each token: the heads' outputs side by side
    Rows<float> query_blocks;  // several for each worker
    Rows<float> scores;        // for each worker
  };

  [[nodiscard]] Status init(const Target& target, const extattn_sa_config& config);

  [[nodiscard]] size_t channels() const override { return out_.weights().outputs(); }
  [[nodiscard]] size_t multiply_adds_per_token(size_t tokens) const override;

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers) const;

  // The three steps, each of which needs the whole of the one before. x starts at part's first
  // token.
  void project(Rows<const float> x, Range part, const Scratch& scratch) const;
  void attend(size_t tokens, const Scratch& scratch, const Team& team) const;
  void read_out(const Destination& to, Range part, const Scratch& scratch) const;

 private:
  void measure_sample(Arena& arena, size_t tokens, size_t workers) const override;
  void run_sample(Rows<const float> x, const Destination& to, size_t tokens, Arena arena,
                  const Team& team) const override;

  [[nodiscard]] size_t head_channels() const { return channels() / heads_; }
  void attend_head(size_t head, Range queries, size_t block, size_t tokens, size_t worker,
                   const Scratch& scratch) const;

  const Target* target_ = nullptr;
  size_t heads_ = 0;
  Linear qkv_;
  Linear out_;
};

}  // namespace extattn::runtime
