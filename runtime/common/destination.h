#pragma once

#include "generators/plan/constants.h"
#include "runtime/common/memory.h"

namespace extattn::runtime {

// Where a product goes: y = activation(product + bias + residual).
struct Destination {
  Rows<float> y;
  const float* residual = nullptr;  // laid out as y, and may be y. See may_follow_residual
  Activation activation = Activation::none;

  [[nodiscard]] Destination from(size_t row, size_t column = 0) const {
    const size_t offset = (row * y.stride) + column;
    return {y.from(row, column), residual != nullptr ? residual + offset : nullptr, activation};
  }
};

}  // namespace extattn::runtime
