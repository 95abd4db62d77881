#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace extattn::testing {
namespace {

void softmax_down_columns(Matrix& scores) {
  for (size_t column = 0; column < scores.columns; ++column) {
    double peak = scores.at(0, column);
    for (size_t row = 0; row < scores.rows; ++row) peak = std::max(peak, scores.at(row, column));
    double total = 0;
    for (size_t row = 0; row < scores.rows; ++row) {
      scores.at(row, column) = std::exp(scores.at(row, column) - peak);
      total += scores.at(row, column);
    }
    for (size_t row = 0; row < scores.rows; ++row) scores.at(row, column) /= total;
  }
}

double length(std::span<const double> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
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

Matrix external_attention(const Matrix& x, const Floats& mk, const Floats& mv) {
  Matrix scores = linear(x, mk);
  for (size_t token = 0; token < scores.rows; ++token) {
    const std::span row(&scores.at(token, 0), scores.columns);
    const double divisor = std::max(length(row), 1e-12);
    for (double& score : row) score /= divisor;
  }
  softmax_down_columns(scores);
  return linear(scores, mv);
}

Matrix attend(const Matrix& qkv, size_t heads) {
  const size_t tokens = qkv.rows;
  const size_t channels = qkv.columns / 3;
  const size_t depth = channels / heads;
  Matrix y(tokens, channels);
  for (size_t first = 0; first < channels; first += depth) {
    for (size_t query = 0; query < tokens; ++query) {
      Matrix weights(tokens, 1);
      for (size_t key = 0; key < tokens; ++key) {
        for (size_t c = first; c < first + depth; ++c) {
          weights.at(key, 0) += qkv.at(query, c) * qkv.at(key, channels + c) / std::sqrt(depth);
        }
      }
      softmax_down_columns(weights);
      for (size_t key = 0; key < tokens; ++key) {
        for (size_t c = first; c < first + depth; ++c) {
          y.at(query, c) += weights.at(key, 0) * qkv.at(key, (2 * channels) + c);
        }
      }
    }
  }
  return y;
}

Matrix low_pass(const Matrix& x) {
  Matrix low(x.rows, x.columns);
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t column = 0; column < x.columns; ++column) {
      const double before = row > 0 ? x.at(row - 1, column) : 0;
      const double after = row + 1 < x.rows ? x.at(row + 1, column) : 0;
      low.at(row, column) = (before + x.at(row, column) + after) / 3;
    }
  }
  return low;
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
