// A kernel binds buffers to an algorithm and hands its stages to the target's schedule.
#pragma once

#include <Halide.h>

#include "generators/algorithm/functions.h"

namespace extattn::kernels {

using algorithm::column;
using algorithm::row;
using Halide::Buffer;
using Halide::Expr;
using Halide::Func;
using Halide::GeneratorInput;
using Halide::GeneratorOutput;

template <int Dimensions, typename T = float>
using In = GeneratorInput<Buffer<T, Dimensions>>;
template <int Dimensions, typename T = float>
using Out = GeneratorOutput<Buffer<T, Dimensions>>;

inline constexpr algorithm::Exponential kExponential = algorithm::exponential_by_polynomial<>;

template <typename... Buffers>
void start_at_zero(Buffers&... buffers) {
  const auto start = [](auto& buffer) {
    for (int axis = 0; axis < buffer.dimensions(); ++axis) buffer.dim(axis).set_min(0);
  };
  (start(buffers), ...);
}

}  // namespace extattn::kernels
