// Python's arrays, taken through DLPack and checked.
#pragma once

#include <extattn/extattn.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace extattn::python {

namespace nb = nanobind;

using Shape = std::span<const int64_t>;
using Extents = std::vector<int64_t>;
using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;

// The GPU whose memory holds an array, or none for the host's.
using Gpu = std::optional<int>;

template <typename Array>
Shape shape_of(const Array& array) {
  return {array.shape_ptr(), array.ndim()};
}

std::string describe(Shape shape);
void expect_shape(const char* name, const char* axes, Shape expected, Shape found);

Gpu gpu_of(const Input& array);

// As a type below, it stands for float32, float16 or bfloat16.
inline constexpr nb::dlpack::dtype kAnyFloat{};
std::optional<extattn_type> float_type_of(nb::dlpack::dtype type);

// Each throws unless `object` is an array of this type in this memory. Neither copies.
Input take_input(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu);
Output take_output(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu);

// The one stride that walks axes [first, end) in row-major order, if there is one.
std::optional<int64_t> merged_stride(const Input& array, size_t first, size_t end);
bool is_dense(const Input& array);

// As take_input, but copies an array whose axes from `first` on cannot be walked as one.
Input take_merged(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu,
                  size_t first);
Input take_dense(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu);

// Makes NumPy arrays that start on a cache line.
class NumpyAllocator {
 public:
  NumpyAllocator();
  [[nodiscard]] nb::object floats(Shape shape) const { return empty(shape, f32_, sizeof(float)); }
  [[nodiscard]] nb::object halves(Shape shape) const {
    return empty(shape, f16_, sizeof(uint16_t));
  }
  [[nodiscard]] nb::object counts(Shape shape) const { return empty(shape, i64_, sizeof(int64_t)); }

 private:
  [[nodiscard]] nb::object empty(Shape shape, nb::handle type, size_t item_bytes) const;

  nb::object ndarray_, u8_, f16_, f32_, i64_;
};

}  // namespace extattn::python
