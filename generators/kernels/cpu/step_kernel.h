// What the kernels between External Attention's products share, forwards and backwards.
//
// A block here is one head's scores for a chunk of tokens, with a row for each slot.
#pragma once

#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {

template <typename Derived>
class StepKernel : public BlockKernel<Derived> {
 public:
  In<3> scores{"scores"};
  Count stride{"stride"};
  In<2, int32_t> live{"live"};  // how many slots each token uses

 protected:
  [[nodiscard]] algorithm::Plane plane() {
    return {{row, this->rows}, {column, this->lanes(), this->vectors}};
  }
  [[nodiscard]] Expr is_live() { return live(column, vector) > 0; }

  [[nodiscard]] Func scores_where(const Expr& condition) {
    return define("live_scores", kBlock, Halide::select(condition, scores(kBlock), kNoLogit));
  }

  template <typename... Blocks>
  void finish(Blocks&... others) {
    this->as_block(scores, stride, this->rows);
    (this->as_block(others, stride, this->rows), ...);
    this->for_each_token(live);
    BlockKernel<Derived>::finish();
  }
};

}  // namespace extattn::kernels
