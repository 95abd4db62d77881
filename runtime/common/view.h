// Describes memory to a kernel.
#pragma once

#include <HalideRuntime.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "runtime/common/memory.h"

namespace extattn::runtime {

struct Axis {
  size_t extent;
  size_t stride;
};

// Halide's own Buffer class can allocate and abort, and costs more than a small kernel.
template <size_t Rank>
class View {
 public:
  using Axes = std::array<Axis, Rank>;

  template <typename T>
  View(T* data, const Axes& axes)
      : buffer_{.host = reinterpret_cast<std::uint8_t*>(const_cast<std::remove_const_t<T>*>(data)),
                .type = halide_type_of<std::remove_const_t<T>>(),
                .dimensions = Rank,
                .dim = shape_.data()} {
    for (size_t i = 0; i < Rank; ++i) {
      shape_[i] = {0, static_cast<std::int32_t>(axes[i].extent),
                   static_cast<std::int32_t>(axes[i].stride)};
    }
  }

  View(const View&) = delete;
  View& operator=(const View&) = delete;

  operator halide_buffer_t*() { return &buffer_; }

 private:
  std::array<halide_dimension_t, Rank> shape_;
  halide_buffer_t buffer_;
};

template <typename T>
View<1> view(T* data, size_t width) {
  return {data, {{{width, 1}}}};
}

template <typename T>
View<2> view(Rows<T> matrix, size_t width, size_t rows) {
  return {matrix.data, {{{width, 1}, {rows, matrix.stride}}}};
}

// Rows that each hold `groups` dense groups of `width` elements.
template <typename T>
View<3> view(Rows<T> matrix, size_t width, size_t groups, size_t rows) {
  return {matrix.data, {{{width, 1}, {groups, width}, {rows, matrix.stride}}}};
}

}  // namespace extattn::runtime
