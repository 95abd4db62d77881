// A case's arrays as a caller would hold them.
#pragma once

#include <limits>
#include <memory>

#include "tests/support/attention_case.h"

namespace extattn::testing {

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// Keeps guarded copies alive. An empty array is a null pointer.
class Copies {
 public:
  explicit Copies(Edge edge) : edge_(edge) {}

  template <typename T>
  T* operator()(const std::vector<T>& values) {
    if (values.empty()) return nullptr;
    const auto copy = std::make_shared<Guarded<T>>(values, edge_);
    kept_.push_back(copy);
    return copy->data();
  }

  extattn_weights weights_of(const AttentionCase& test) {
    Copies& copy = *this;
    return {copy(test.memory.mk),
            copy(test.memory.mv),
            copy(test.memory.key_bias),
            copy(test.memory.value_bias),
            copy(test.gate_weight),
            copy(test.gate_bias),
            copy(test.qkv),
            copy(test.out),
            copy(test.qkv_bias),
            copy(test.out_bias),
            test.weights == Weights::per_sample ? 1 : 0};
  }

 private:
  Edge edge_;
  std::vector<std::shared_ptr<void>> kept_;
};

// Where each element of a [B, N, width] array lies in a layout.
struct Placement {
  std::array<std::ptrdiff_t, 3> strides{};
  std::ptrdiff_t origin = 0;
  std::vector<size_t> places;

  Placement(const AttentionShape& shape, size_t width, Layout layout) {
    const auto batch = static_cast<std::ptrdiff_t>(shape.batch);
    const auto n = static_cast<std::ptrdiff_t>(shape.tokens);
    const auto d = static_cast<std::ptrdiff_t>(width);
    const std::array<std::array<std::ptrdiff_t, 3>, 5> all{{{n * d, d, 1},
                                                            {n * d, 1, n},
                                                            {d + 3, batch * (d + 3), 1},
                                                            {2 * n * d, 2 * d, 2},
                                                            {-n * d, -d, 1}}};
    strides = all.at(static_cast<size_t>(layout));
    if (layout == Layout::reversed) origin = ((batch * n) - 1) * d;
    for (std::ptrdiff_t i = 0; i < batch * n * d; ++i) {
      places.push_back(static_cast<size_t>(origin + (i / d / n * strides[0]) +
                                           (i / d % n * strides[1]) + (i % d * strides[2])));
    }
  }

  [[nodiscard]] Floats spread(const Floats& dense) const {
    Floats memory(std::ranges::max(places) + 1, kNaN);
    for (size_t i = 0; i < places.size(); ++i) memory[places[i]] = dense[i];
    return memory;
  }

  [[nodiscard]] Floats collect(const float* memory) const {
    Floats dense(places.size());
    for (size_t i = 0; i < places.size(); ++i) dense[i] = memory[places[i]];
    return dense;
  }
};

}  // namespace extattn::testing
