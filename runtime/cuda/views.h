// Describes memory on the GPU to a kernel.
#pragma once

#include <cstdint>

#include "generators/plan/constants.h"
#include "runtime/common/view.h"

namespace extattn::runtime::gpu {

// Each axis is {extent, stride}.
template <typename T, typename... Axes>
View<sizeof...(Axes)> strided(T* data, Axes... axes) {
  return {data, {axes...}};
}

// A negative stride keeps its low 32 bits, which are all that a kernel reads.
inline Axis axis(size_t extent, std::ptrdiff_t stride) {
  return {extent, static_cast<size_t>(stride)};
}

// A kernel declares every typed array as f32, and counts its strides in elements.
inline const float* as_floats(const void* data) { return static_cast<const float*>(data); }

// Whether every step from `start` lands on a whole vector.
template <typename... Steps>
bool is_in_vectors(const void* start, Steps... steps) {
  return reinterpret_cast<std::uintptr_t>(start) % (kGpuVector * sizeof(float)) == 0 &&
         ((steps % kGpuVector == 0) && ...);
}

// A row for each sample of a batch. The kernel takes the extents from it even where it is null.
template <typename T>
View<2> for_each_sample(T* data, size_t width, size_t samples) {
  return view(Rows<T>{data, width}, width, samples);
}

}  // namespace extattn::runtime::gpu
