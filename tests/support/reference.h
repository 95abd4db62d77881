// The maths of tests/reference.py as plain float64 loops.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace extattn::testing {

using std::size_t;
using Floats = std::vector<float>;

inline constexpr double kTolerance = 1e-4;

struct Matrix {
  size_t rows;
  size_t columns;
  std::vector<double> values;

  Matrix(size_t rows, size_t columns) : rows(rows), columns(columns), values(rows * columns) {}
  Matrix(std::span<const float> floats, size_t columns)
      : rows(floats.size() / columns), columns(columns), values(floats.begin(), floats.end()) {}

  double& at(size_t row, size_t column) { return values[(row * columns) + column]; }
  [[nodiscard]] double at(size_t row, size_t column) const {
    return values[(row * columns) + column];
  }
};

// a + factor * b
Matrix add(Matrix a, const Matrix& b, double factor = 1);

// x weights^T + bias. The bias may be empty.
Matrix linear(const Matrix& x, const Floats& weights, const Floats& bias = {});

Matrix external_attention(const Matrix& x, const Floats& mk, const Floats& mv);

// The heads' outputs side by side, from each token's q, k and v side by side.
Matrix attend(const Matrix& qkv, size_t heads);

Matrix low_pass(const Matrix& x);

// The relative error of one sample: overall, or in what differs between its tokens.
double error(const Matrix& got, const Matrix& want);

}  // namespace extattn::testing
