// A network's layers as plain loops in f64.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/common/convolution_shape.h"
#include "tests/support/reference.h"

namespace extattn::testing {

inline constexpr std::array kActivations{Activation::none, Activation::relu, Activation::gelu,
                                         Activation::hardswish, Activation::silu};

inline double hard_sigmoid(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

inline Matrix activated(Matrix matrix, Activation activation) {
  for (double& x : matrix.values) {
    if (activation == Activation::relu) x = std::max(x, 0.0);
    if (activation == Activation::gelu) x *= std::erfc(-x / std::numbers::sqrt2) / 2;
    if (activation == Activation::hardswish) x *= hard_sigmoid(x);
    if (activation == Activation::silu) x /= 1 + std::exp(-x);
  }
  return matrix;
}

// The weights are as torch.nn.Conv2d stores them.
inline Matrix convolve(const Matrix& image, const runtime::ConvolutionShape& shape, size_t groups,
                       const Floats& weights, const Floats& bias) {
  const size_t inputs = shape.in_channels / groups;
  const size_t taps = shape.kernel * shape.kernel;
  Matrix result(shape.out_pixels(), shape.out_channels);
  for (size_t i = 0; i < result.values.size(); ++i) {
    const size_t pixel = i / result.columns;
    const size_t output = i % result.columns;
    const size_t first = output * groups / result.columns * inputs;
    result.values[i] = bias[output];
    for (size_t tap = 0; tap < taps; ++tap) {
      // A place in the padding wraps round to a huge value.
      const size_t y =
          (pixel / shape.out_width() * shape.stride) + (tap / shape.kernel) - shape.padding;
      const size_t x =
          (pixel % shape.out_width() * shape.stride) + (tap % shape.kernel) - shape.padding;
      for (size_t input = 0; y < shape.height && x < shape.width && input < inputs; ++input) {
        result.values[i] += image.at((y * shape.width) + x, first + input) *
                            weights[(((output * inputs) + input) * taps) + tap];
      }
    }
  }
  return result;
}

inline Matrix layer_norm(Matrix x, const Floats& gain, const Floats& bias, double eps) {
  for (size_t row = 0; row < x.rows; ++row) {
    const std::span values(&x.at(row, 0), x.columns);
    const auto count = static_cast<double>(x.columns);
    double mean = 0;
    double variance = 0;
    for (const double value : values) mean += value / count;
    for (const double value : values) variance += (value - mean) * (value - mean) / count;
    for (size_t i = 0; i < x.columns; ++i) {
      values[i] = ((values[i] - mean) / std::sqrt(variance + eps) * gain[i]) + bias[i];
    }
  }
  return x;
}

}  // namespace extattn::testing
