// The maths of tests/reference.py as plain float64 loops.
#pragma once

#include <extattn/extattn.h>

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace extattn::testing {

using std::size_t;
using Floats = std::vector<float>;

// reference.py's, for each extattn_precision.
inline constexpr std::array kTolerances{1e-4, 2.5e-2, 5e-2};
inline constexpr double kTolerance = kTolerances[EXTATTN_F32];
inline constexpr std::array kPrecisions{EXTATTN_F32, EXTATTN_BF16, EXTATTN_INT8};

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

// The options and weights of reference.py's external_attention. A bias may be empty.
struct Memory {
  size_t slots;
  size_t heads = 1;
  extattn_head_mode head_mode = EXTATTN_HEADS_FULL;
  extattn_norm norm = EXTATTN_L2_SOFTMAX;
  double eps = 1e-9;
  Floats mk, mv, key_bias, value_bias;
  bool scale_by_tokens = false;
};

// Each token's row holds its heads' weights side by side.
Matrix attention_weights(const Matrix& x, const Memory& memory, size_t active_slots);
Matrix read_out(const Matrix& weights, const Memory& memory);

size_t gated_slots(const Matrix& x, const Floats& weight, double bias, size_t slots);

// The heads' outputs side by side, from each token's q, k and v side by side.
Matrix attend(const Matrix& qkv, size_t heads, size_t window);

Matrix low_pass(const Matrix& x, extattn_low_pass over, size_t grid_width);

// The relative error of one sample: overall, or in what differs between its tokens.
double error(const Matrix& got, const Matrix& want);

}  // namespace extattn::testing
