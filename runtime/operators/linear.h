#pragma once

#include "generators/constants.h"
#include "runtime/operators/packed_matrix.h"
#include "runtime/team.h"

namespace extattn::runtime {

// Where a product goes: y = activation(product + bias + residual).
struct Destination {
  Rows<float> y;
  const float* residual = nullptr;  // laid out as y, and may be y
  Activation activation = Activation::none;

  [[nodiscard]] Destination from(size_t row) const {
    return {y.from(row), residual != nullptr ? residual + (row * y.stride) : nullptr, activation};
  }
};

class Linear {
 public:
  // weights is [outputs, inputs]. bias may be null.
  [[nodiscard]] Status init(const Target& target, const float* weights, const float* bias,
                            size_t outputs, size_t inputs);

  [[nodiscard]] const PackedMatrix& weights() const { return weights_; }

  void run(Rows<const float> x, const Destination& to, size_t rows) const {
    run_with(weights_.data(), x, to, rows);
  }

  // With other weights of the same layout.
  void run_with(const float* panels, Rows<const float> x, const Destination& to, size_t rows) const;

  // Calls `kernel` on one block of rows. `sources` are its arguments that describe the input.
  template <typename Kernel, typename... Sources>
  void call(Kernel kernel, const float* panels, const Destination& to, size_t rows,
            Sources&&... sources) const {
    const size_t width = weights_.outputs();
    kernel(weights_.view_of(panels), view(bias_.data(), width),
           view(Rows<const float>{to.residual, to.y.stride}, width, rows), to.residual != nullptr,
           static_cast<int>(to.activation), sources..., view(to.y, width, rows));
  }

  // The rows that meet each panel before the next is loaded. They must stay in cache meanwhile,
  // unless there is no next panel.
  [[nodiscard]] size_t block_rows() const {
    return (weights_.outputs() > weights_.tile().columns ? 2 : 200) * kRowGroup;
  }

 private:
  PackedMatrix weights_;
  Owned<float> bias_;
};

}  // namespace extattn::runtime
