#pragma once

#include "runtime/common/form.h"
#include "runtime/hexagon/job.h"

namespace extattn::runtime::fixed {

// A head is External Attention under a softmax over the slots, with the keys and values as
// memories.
class SelfAttention {
 public:
  struct Scratch {
    Matrix qkv;
    Matrix attended;  // the heads' outputs side by side
    Matrix first_output;
    Values scaled;  // for the product that gives it
  };

  [[nodiscard]] Status init(const SelfForm& form, const extattn_weights& weights);

  // The most that a chunk of queries sees.
  [[nodiscard]] size_t most_keys(size_t tokens) const;

  Scratch take_scratch(Arena& arena, size_t tokens, Widths& widths) const;
  void run(const Source& x, Sink& y, const Job& job, const Scratch& scratch) const;

 private:
  void attend(size_t head, Range queries, size_t tokens, Operands operands, const Scratch& scratch,
              WorkerScratch& own) const;
  void project_out(Sink& y, Operands operands, const Job& job, const Scratch& scratch) const;

  SelfForm form_{};
  OwnedLayer qkv_;
  OwnedLayer out_;
};

}  // namespace extattn::runtime::fixed
