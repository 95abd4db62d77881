#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace extattn::testing {
namespace {

double length(std::span<const double> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

Floats part_of(const Floats& values, size_t first, size_t count) {
  if (values.empty()) return {};
  const auto part = std::span(values).subspan(first, count);
  return {part.begin(), part.end()};
}

Matrix columns_of(const Matrix& matrix, size_t first, size_t count) {
  Matrix part(matrix.rows, count);
  for (size_t row = 0; row < part.rows; ++row) {
    for (size_t i = 0; i < count; ++i) part.at(row, i) = matrix.at(row, first + i);
  }
  return part;
}

void put_columns(const Matrix& part, size_t first, Matrix& matrix) {
  for (size_t row = 0; row < part.rows; ++row) {
    for (size_t i = 0; i < part.columns; ++i) matrix.at(row, first + i) = part.at(row, i);
  }
}

Matrix transposed(const Matrix& matrix) {
  Matrix turned(matrix.columns, matrix.rows);
  for (size_t row = 0; row < matrix.rows; ++row) {
    for (size_t i = 0; i < matrix.columns; ++i) turned.at(i, row) = matrix.at(row, i);
  }
  return turned;
}

Matrix divide_by_column_sums(Matrix matrix, double eps) {
  for (size_t column = 0; column < matrix.columns; ++column) {
    double total = eps;
    for (size_t row = 0; row < matrix.rows; ++row) total += matrix.at(row, column);
    for (size_t row = 0; row < matrix.rows; ++row) matrix.at(row, column) /= total;
  }
  return matrix;
}

Matrix softmax_down_columns(Matrix scores) {
  for (size_t column = 0; column < scores.columns; ++column) {
    const double peak = std::ranges::max(columns_of(scores, column, 1).values);
    for (size_t row = 0; row < scores.rows; ++row) {
      scores.at(row, column) = std::exp(scores.at(row, column) - peak);
    }
  }
  return divide_by_column_sums(scores, 0);
}

Matrix unit_rows(Matrix scores) {
  for (size_t token = 0; token < scores.rows; ++token) {
    const std::span row(&scores.at(token, 0), scores.columns);
    const double divisor = std::max(length(row), 1e-12);
    for (double& score : row) score /= divisor;
  }
  return scores;
}

Matrix normalise(const Matrix& scores, extattn_norm norm, double eps) {
  if (norm == EXTATTN_L2_SOFTMAX) return softmax_down_columns(unit_rows(scores));
  if (norm == EXTATTN_SOFTMAX) return softmax_down_columns(scores);
  if (norm == EXTATTN_SOFTMAX_L1) {
    return transposed(divide_by_column_sums(transposed(softmax_down_columns(scores)), eps));
  }
  const Matrix by_slots = transposed(softmax_down_columns(transposed(scores)));
  return norm == EXTATTN_SLOT_SOFTMAX ? by_slots : divide_by_column_sums(by_slots, eps);
}

// Of rows that are `step` apart, in lines of `length` of them.
Matrix mean_of_three(const Matrix& x, size_t step, size_t length) {
  Matrix low(x.rows, x.columns);
  for (size_t row = 0; row < x.rows; ++row) {
    const size_t place = row / step % length;
    for (size_t column = 0; column < x.columns; ++column) {
      const double before = place > 0 ? x.at(row - step, column) : 0;
      const double after = place + 1 < length ? x.at(row + step, column) : 0;
      low.at(row, column) = (before + x.at(row, column) + after) / 3;
    }
  }
  return low;
}

Matrix less_column_means(Matrix matrix) {
  for (size_t column = 0; column < matrix.columns; ++column) {
    double sum = 0;
    for (size_t row = 0; row < matrix.rows; ++row) sum += matrix.at(row, column);
    for (size_t row = 0; row < matrix.rows; ++row) {
      matrix.at(row, column) -= sum / static_cast<double>(matrix.rows);
    }
  }
  return matrix;
}

}  // namespace

Matrix add(Matrix a, const Matrix& b, double factor) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] += factor * b.values[i];
  return a;
}

Matrix linear(const Matrix& x, const Floats& weights, const Floats& bias) {
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): every case has a channel
  Matrix y(x.rows, weights.size() / x.columns);
  for (size_t row = 0; row < y.rows; ++row) {
    for (size_t column = 0; column < y.columns; ++column) {
      double sum = bias.empty() ? 0 : bias[column];
      for (size_t k = 0; k < x.columns; ++k)
        sum += x.at(row, k) * weights[(column * x.columns) + k];
      y.at(row, column) = sum;
    }
  }
  return y;
}

Matrix attention_weights(const Matrix& x, const Memory& memory, size_t active_slots) {
  Matrix weights(x.rows, memory.heads * memory.slots);
  if (x.rows == 0) return weights;
  const size_t inputs =
      memory.head_mode == EXTATTN_HEADS_FULL ? x.columns : x.columns / memory.heads;
  for (size_t head = 0; head < memory.heads; ++head) {
    const size_t slot = memory.head_mode == EXTATTN_HEADS_SHARED ? 0 : head * memory.slots;
    const Matrix scores = linear(columns_of(x, head * inputs % x.columns, inputs),
                                 part_of(memory.mk, slot * inputs, active_slots * inputs),
                                 part_of(memory.key_bias, slot, active_slots));
    put_columns(normalise(scores, memory.norm, memory.eps), head * memory.slots, weights);
  }
  if (memory.scale_by_tokens) {
    for (double& weight : weights.values) weight *= static_cast<double>(x.rows);
  }
  return weights;
}

Matrix read_out(const Matrix& weights, const Memory& memory) {
  if (memory.head_mode == EXTATTN_HEADS_FULL) return linear(weights, memory.mv, memory.value_bias);
  const size_t memories = memory.head_mode == EXTATTN_HEADS_SPLIT ? memory.heads : 1;
  const size_t size = memory.mv.size() / memories;
  const size_t outputs = size / memory.slots;
  Matrix y(weights.rows, memory.heads * outputs);
  for (size_t head = 0; head < memory.heads; ++head) {
    const size_t own = head % memories;
    put_columns(linear(columns_of(weights, head * memory.slots, memory.slots),
                       part_of(memory.mv, own * size, size),
                       part_of(memory.value_bias, own * outputs, outputs)),
                head * outputs, y);
  }
  return y;
}

size_t gated_slots(const Matrix& x, const Floats& weight, double bias, size_t slots) {
  const std::vector<double> logits = linear(x, weight).values;
  const double mean = std::accumulate(logits.begin(), logits.end(), 0.0) /
                      static_cast<double>(std::max<size_t>(x.rows, 1));
  return std::max<size_t>(
      1, static_cast<size_t>(static_cast<double>(slots) / (1 + std::exp(-mean - bias))));
}

Matrix attend(const Matrix& qkv, size_t heads, size_t window) {
  const size_t tokens = qkv.rows;
  const size_t channels = qkv.columns / 3;
  const size_t depth = channels / heads;
  Matrix y(tokens, channels);
  for (size_t first = 0; first < channels; first += depth) {
    for (size_t query = 0; query < tokens; ++query) {
      const size_t first_key = query - std::min(query, window);
      Matrix weights(query + std::min(tokens - 1 - query, window) + 1 - first_key, 1);
      for (size_t key = 0; key < weights.rows; ++key) {
        for (size_t c = first; c < first + depth; ++c) {
          weights.at(key, 0) +=
              qkv.at(query, c) * qkv.at(first_key + key, channels + c) / std::sqrt(depth);
        }
      }
      weights = softmax_down_columns(weights);
      for (size_t key = 0; key < weights.rows; ++key) {
        for (size_t c = first; c < first + depth; ++c) {
          y.at(query, c) += weights.at(key, 0) * qkv.at(first_key + key, (2 * channels) + c);
        }
      }
    }
  }
  return y;
}

Matrix low_pass(const Matrix& x, extattn_low_pass over, size_t grid_width) {
  if (over == EXTATTN_OVER_CHANNELS) return transposed(mean_of_three(transposed(x), 1, x.columns));
  if (over == EXTATTN_OVER_TOKENS) return mean_of_three(x, 1, x.rows);
  return mean_of_three(mean_of_three(x, 1, grid_width), grid_width, x.rows / grid_width);
}

double error(const Matrix& got, const Matrix& want) {
  if (got.values.size() != want.values.size() ||
      !std::ranges::all_of(got.values, [](double value) { return std::isfinite(value); })) {
    return std::numeric_limits<double>::infinity();
  }
  const Matrix miss = add(got, want, -1);
  const double size = length(want.values) == 0 ? 1 : length(want.values);
  const double varying = std::max(length(less_column_means(want).values), 1e-2 * size);
  return std::max(length(miss.values) / size, length(less_column_means(miss).values) / varying);
}

}  // namespace extattn::testing
