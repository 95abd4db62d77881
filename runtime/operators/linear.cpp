#include "runtime/operators/linear.h"

namespace extattn::runtime {

Status Linear::init(const Target& target, const float* weights, const float* bias, size_t outputs,
                    size_t inputs) {
  EXTATTN_TRY(check_width("a layer's inputs", inputs));
  EXTATTN_TRY(check_width("a layer's outputs", outputs));
  EXTATTN_TRY(weights_.init(target, weights, outputs, inputs));
  return bias_.assign(outputs, bias);
}

void Linear::run_with(const float* panels, Rows<const float> x, const Destination& to,
                      size_t rows) const {
  Range{0, rows}.in_steps(block_rows(), [&](Range block) {
    call(weights_.tile().linear, panels, to.from(block.begin), block.size(),
         view(x.from(block.begin), weights_.inputs(), block.size()));
  });
}

}  // namespace extattn::runtime
