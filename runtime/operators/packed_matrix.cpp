#include "runtime/operators/packed_matrix.h"

#include "runtime/team.h"

namespace extattn::runtime {

Status PackedMatrix::init(const Target& target, const float* weights, size_t outputs,
                          size_t inputs) {
  tile_ = &choose_tile(target, outputs);
  outputs_ = outputs;
  inputs_ = inputs;
  const size_t width = tile_->columns;
  panels_ = divide_up(outputs, width);
  EXTATTN_TRY(data_.assign(size()));

  const Rows<const float> matrix{weights, inputs};
  Range{0, outputs}.in_steps(width, [&](Range rows) {
    const Rows<float> panel{data_.data() + (rows.begin * inputs), width};
    target.pack(view(matrix.from(rows.begin), inputs, rows.size()), 1.0F,
                view(panel, width, inputs));
  });
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
