#pragma once

#include <cstdint>

#include "generators/algorithm/dropout.h"
#include "generators/kernels/gpu/kernel.h"

namespace extattn::kernels::gpu {

// The arguments of the last steps. They come first. A head is segment + head: full heads are the
// segments of one product, and the others each have their own.
template <typename Derived>
class FinalKernel : public GpuKernel<Derived> {
 public:
  In<4> logits{"logits"};  // (token, slot, head, sample), padded to kLogitRowGroup tokens
  Flag has_logsumexp{"has_logsumexp"};
  In<3> logsumexp{"logsumexp"};  // (slot, head, sample); read whether or not it counts
  Flag ends_with_rows{"ends_with_rows"};
  GeneratorInput<float> floor{"floor"};
  GeneratorInput<int32_t> scale{"scale"};  // of the weights,
  Flag has_scales{"has_scales"};           // unless each sample has its own
  In<1, int32_t> scales{"scales"};
  GeneratorInput<float> dropout{"dropout"};
  GeneratorInput<uint64_t> seed{"seed"};
  GeneratorInput<uint32_t> first_place{"first_place"};  // of the first token, in the whole batch

 protected:
  void lay_out_logits() {
    start_at_zero(logits, logsumexp, scales);
    this->align_rows(logits);
  }

  Expr column_logsumexp(const Expr& which_head) {
    return Halide::select(has_logsumexp, logsumexp(row, which_head, sample), 0.0F);
  }

  Expr own_scale() {
    return Halide::cast<float>(Halide::max(only_if(has_scales, scales(sample), scale), 1));
  }

  Expr dropout_factor(const algorithm::Vars& token_axes, const Expr& token,
                      const Expr& which_head) {
    const Expr place = first_place + Halide::cast<uint32_t>((sample * logits.width()) + token);
    const algorithm::Dropout stages(token_axes, place, (which_head * logits.height()) + row, seed,
                                    dropout);
    return only_if(dropout > 0, stages.factor, 1.0F);
  }

  algorithm::FinalWeights final_weights(const Expr& which_head, const algorithm::Vars& outer) {
    lay_out_logits();
    return {define("final_logits", algorithm::joined({column, row}, outer),
                   logits(column, row, which_head, sample) - column_logsumexp(which_head)),
            logits.height(),
            ends_with_rows,
            floor,
            own_scale(),
            this->exponential()};
  }
};

}  // namespace extattn::kernels::gpu
