#pragma once

#include <cstddef>

#include "pipelines/graph/backend.h"
#include "runtime/cpu/linear.h"

namespace extattn::model::cpu {

using std::size_t;

// A linear layer on rows, which is also a 1 x 1 convolution.
class Pointwise {
 public:
  struct Weights {
    runtime::Rows<const float> matrix;
    const float* bias;
    size_t outputs;
    size_t inputs;
    runtime::Linear::Uses uses;
  };

  static Weights all_of(const LoadedFilters& filters);

  // It fills the padding of its results if rows `y_stride` apart have room for whole vectors.
  Pointwise(const runtime::Cpu& cpu, const Weights& weights, size_t y_stride);

  // As multiply-adds in f32.
  [[nodiscard]] size_t work(size_t rows) const {
    return rows * linear_.outputs() * linear_.words();
  }
  [[nodiscard]] size_t scratch_floats(size_t rows) const;

  void run(runtime::Rows<const float> x, const runtime::Destination& to, size_t rows,
           float* scratch) const;

 private:
  // Plain floats can be multiplied where they lie. Only the other kernels prefetch their weights,
  // or suit a single row.
  [[nodiscard]] bool reads_in_place(size_t rows) const {
    return linear_.is_plain() && !linear_.is_tall() && rows > 1;
  }

  runtime::OwnedLinear linear_;
};

}  // namespace extattn::model::cpu
