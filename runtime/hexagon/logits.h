// The steps that both kinds of attention take between their products, on a chunk of tokens.
#pragma once

#include <cmath>

#include "runtime/hexagon/job.h"

namespace extattn::runtime::fixed {

inline constexpr float kLargestLogit = kMostFixedLogit >> 16;

inline std::int32_t fixed_floor(float floor) {
  return floor < -kLargestLogit ? kNoFixedFloor : static_cast<std::int32_t>(floor * (1 << 16));
}

inline void to_logits(const Matrix& scores, size_t rows, size_t columns, Band band = {}) {
  rescale(scores, rows, columns, 2 * kLargestLogit, scores.values, band);
}

inline void row_log_softmax(Values logits, size_t rows, size_t columns,
                            const std::int32_t* column_logsumexp = zeros(),
                            std::int32_t floor = kNoFixedFloor) {
  auto matrix = view(logits, columns, rows);
  extattn_fixed_row_log_softmax(matrix, view(column_logsumexp, columns), floor, matrix);
}

// Leaves the read-out of the attention times `gain` in the scratch's `spare`.
inline void read_out(Values logits, size_t rows, const std::int32_t* column_logsumexp, float gain,
                     const Layer& values, Operands operands, const WorkerScratch& scratch) {
  const size_t columns = values.inputs();
  const Bytes& bytes = scratch.bytes;
  const Matrix weights{scratch.spare.values, scratch.chunk.ranges};
  extattn_fixed_quantise_attention(view(logits, columns, rows), view(column_logsumexp, columns),
                                   gain, view(weights.values, columns, rows),
                                   view(weights.ranges, rows), view(bytes.steps, rows),
                                   view(bytes.offsets, rows), view(bytes.values, columns, rows));
  if (operands == Operands::wide) {
    values.run_wide(weights, rows, scratch.scaled, scratch.spare);
  } else {
    values.run(bytes, rows, scratch.spare);
  }
}

}  // namespace extattn::runtime::fixed
