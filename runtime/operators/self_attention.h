#pragma once

#include "runtime/form.h"
#include "runtime/operators/outlier_guard.h"
#include "runtime/operators/sample.h"

namespace extattn::runtime {

// Drives generators/algorithm/self_attention.h over the heads and blocks of queries.
class SelfAttention {
 public:
  struct Scratch {
    Rows<float> qkv;           // for each token
    Rows<Word> keys;           // for each token: part of qkv, unless they are narrowed
    Rows<Word> values;         // likewise, for each word of tokens
    Rows<float> attended;      // for each token: the heads' outputs side by side
    Rows<float> query_blocks;  // several for each worker
    Rows<float> scores;        // for each worker
    Rows<float> narrowing;     // for each worker
    float* limit;              // the OutlierGuard's
  };

  SelfAttention(const Cpu& cpu, const Form& form);

  void place(Arena& arena, Layouts layouts);
  void fill(const extattn_weights& weights);

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers, Layouts layouts) const;
  void run(const Sample& sample, const Scratch& scratch, const Team& team) const {
    run_queries(sample, sample.tokens, scratch, team);
  }

  // Gives the outputs of only the first `queries` tokens.
  void run_queries(const Sample& sample, size_t queries, const Scratch& scratch,
                   const Team& team) const;

  // If it has one, the limit must be set before `project`, and it goes on reading qkv.
  [[nodiscard]] bool has_limit() const { return guard_.is_on(); }
  void set_limit(const Probe& probe, Rows<const float> rows, const Scratch& scratch) const {
    *scratch.limit = guard_.limit(probe, rows, 0);
  }

  // The three parts of `run`, each of which needs the whole of the one before. x starts at part's
  // first token, whose index is even.
  void project(Rows<const float> x, Range part, size_t queries, size_t worker,
               const Scratch& scratch) const;
  void attend(size_t tokens, size_t queries, const Scratch& scratch, const Team& team) const;
  void read_out(const Destination& to, size_t queries, Range part, size_t worker,
                const Scratch& scratch) const;

 private:
  void make_qkv(Rows<const float> x, Rows<float> qkv, size_t tokens, float* spare,
                const Scratch& scratch) const;
  void attend_head(size_t head, Range queries, size_t block, size_t tokens, size_t worker,
                   const Scratch& scratch) const;

  Cpu cpu_;
  SelfForm form_;
  bool is_in_a_network_;
  const Products* products_;  // between the two linear layers
  Linear qkv_;
  OutlierGuard guard_;
  Linear out_;
  OutlierGuard out_guard_;
};

}  // namespace extattn::runtime
