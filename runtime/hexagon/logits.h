// The steps that both kinds of attention take between their products, on a chunk of tokens.
#pragma once

#include <bit>
#include <cmath>

#include "runtime/hexagon/job.h"

namespace extattn::runtime::fixed {

inline constexpr float kLargestLogit = kMostFixedLogit >> 16;
inline constexpr float kLogitRange = 2 * kLargestLogit;

inline std::int32_t fixed_floor(float floor) {
  return floor < -kLargestLogit ? kNoFixedFloor : static_cast<std::int32_t>(floor * (1 << 16));
}

inline void to_logits(const Matrix& scores, size_t rows, size_t columns, Band band) {
  rescale(scores, rows, columns, kLogitRange, scores.values, band);
}

// The matrix is aligned.
inline void to_logits(const Matrix& scores, size_t rows, size_t columns) {
  std::uint32_t differs = 0;
  for (size_t row = 0; row < rows; ++row)
    differs |= std::bit_cast<std::uint32_t>(scores.ranges[row]) ^
               std::bit_cast<std::uint32_t>(kLogitRange);
  if (differs == 0) return;
  auto values = view(scores.values, columns, rows);
  extattn_fixed_rescale_whole_rows(values, view(scores.ranges, rows), kLogitRange, 0, 0, values,
                                   values);
}

inline void row_log_softmax(Values logits, size_t rows, size_t columns,
                            const std::int32_t* column_logsumexp = zeros(),
                            std::int32_t floor = kNoFixedFloor) {
  auto matrix = view(logits, columns, rows);
  extattn_fixed_row_log_softmax(matrix, view(column_logsumexp, columns), floor, matrix);
}

// From logits to attention.
struct LastSteps {
  const std::int32_t* column_logsumexp = zeros();
  bool ends_with_rows = true;
  std::int32_t row_floor = kNoFixedFloor;
  float gain = 1;
};

// Leaves the read-out in the scratch's `spare`.
inline void read_out(Values logits, size_t rows, const LastSteps& steps, const Layer& values,
                     Operands operands, const WorkerScratch& scratch) {
  const size_t columns = values.inputs();
  const Bytes& bytes = scratch.bytes;
  const Matrix weights{scratch.spare.values, scratch.chunk.ranges};
  extattn_fixed_quantise_attention(
      view(logits, columns, rows), view(steps.column_logsumexp, columns), steps.ends_with_rows,
      steps.row_floor, steps.gain, view(weights.values, columns, rows), view(weights.ranges, rows),
      view(bytes.steps, rows), view(bytes.offsets, rows), view(bytes.values, columns, rows));
  if (operands == Operands::wide) {
    values.run_wide(weights, rows, scratch.scaled, scratch.spare);
  } else {
    values.run(bytes, rows, scratch.spare);
  }
}

}  // namespace extattn::runtime::fixed
