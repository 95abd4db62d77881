#pragma once

#include "runtime/common/form.h"
#include "runtime/cpu/guarded_linear.h"
#include "runtime/cpu/sample.h"

namespace extattn::runtime {

// Drives generators/algorithm/self_attention.h over the heads and blocks of queries.
class SelfAttention {
 public:
  struct Scratch {
    Rows<float> qkv;           // for each token
    Rows<Word> keys;           // for each token: part of qkv, unless they are in bf16
    Rows<Word> values;         // likewise, for each word of tokens
    Rows<float> attended;      // for each token: the heads' outputs side by side
    Rows<float> query_blocks;  // several for each worker
    Rows<float> scores;        // for each worker
    Rows<float> for_layers;    // for each worker
  };

  SelfAttention(const Cpu& cpu, const Form& form);

  void place(Arena& arena);
  void fill(const extattn_weights& weights);

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers, CallTraits call) const;
  void run(const Sample& sample, const Scratch& scratch, const Team& team) const {
    run_queries(sample, sample.tokens, scratch, team);
  }

  // Gives the outputs of only the first `queries` tokens.
  void run_queries(const Sample& sample, size_t queries, const Scratch& scratch,
                   const Team& team) const;

  // The parts of `run`, each of which needs the whole of the one before. x starts at part's first
  // token, which is a multiple of kTokenGroup.
  [[nodiscard]] bool has_guard() const { return qkv_.has_guard(); }
  [[nodiscard]] SizeLimit find_limit(const Probe& probe, Rows<const float> rows, size_t tokens,
                                     const Scratch& scratch) const {
    return qkv_.find_limit(probe, rows, tokens, scratch.for_layers[0]);
  }
  void project(Rows<const float> x, Range part, size_t queries, SizeLimit limit, size_t worker,
               const Scratch& scratch) const;
  void attend(size_t tokens, size_t queries, const Scratch& scratch, const Team& team) const;
  void read_out(const Destination& to, size_t queries, Range part, size_t worker,
                const Scratch& scratch) const;

 private:
  void attend_head(size_t head, Range queries, size_t block, size_t tokens, size_t worker,
                   const Scratch& scratch) const;

  Cpu cpu_;
  SelfForm form_;
  const Products* products_;  // between the two linear layers
  GuardedLinear qkv_;
  GuardedLinear out_;
};

}  // namespace extattn::runtime
