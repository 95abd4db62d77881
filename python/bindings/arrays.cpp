#include "python/bindings/arrays.h"

#include <algorithm>
#include <new>

#include "python/bindings/gil.h"

namespace extattn::python {
namespace {

std::string describe(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  if (type == kAnyFloat) return "float32 or 16-bit float";
  const std::string bits = std::to_string(type.bits);
  switch (static_cast<Code>(type.code)) {
    case Code::Bool:
      return "bool";
    case Code::Int:
      return "int" + bits;
    case Code::UInt:
      return "uint" + bits;
    case Code::Bfloat:
      return "bfloat" + bits;
    case Code::Complex:
      return "complex" + bits;
    default:
      return "float" + bits;
  }
}

std::string describe(Gpu gpu) { return gpu ? "GPU " + std::to_string(*gpu) : "the CPU"; }

void expect_kind(const char* name, const Input& array, nb::dlpack::dtype type, Gpu gpu) {
  if (type == kAnyFloat ? !float_type_of(array.dtype()) : array.dtype() != type) {
    nb::raise_type_error("%s must be %s, not %s", name, describe(type).c_str(),
                         describe(array.dtype()).c_str());
  }
  if (gpu_of(array) != gpu) {
    throw nb::value_error(
        (std::string(name) + " must be on " + describe(gpu) + ", not " + describe(gpu_of(array)))
            .c_str());
  }
}

Input dense_copy(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu) {
  const nb::object copy = parked_if_ended(
      [&] { return nb::module_::import_("extattn._arrays").attr("dense_copy")(object); });
  return take_input(name, copy, type, gpu);
}

}  // namespace

Gpu gpu_of(const Input& array) {
  const int type = array.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return {};
  return array.device_id();
}

std::optional<extattn_type> float_type_of(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  if (type == nb::dtype<float>()) return EXTATTN_FLOAT32;
  if (type.bits != 16 || type.lanes != 1) return {};
  if (static_cast<Code>(type.code) == Code::Bfloat) return EXTATTN_BFLOAT16;
  return static_cast<Code>(type.code) == Code::Float ? std::optional(EXTATTN_FLOAT16)
                                                     : std::nullopt;
}

std::string describe(Shape shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

void expect_shape(const char* name, const char* axes, Shape expected, Shape found) {
  if (std::ranges::equal(expected, found)) return;
  throw nb::value_error((std::string(name) + " must be " + axes + " = " + describe(expected) +
                         ", not " + describe(found))
                            .c_str());
}

Input take_input(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu) {
  Input array;
  if (object.is_none() || !nb::try_cast(object, array, false)) {
    nb::raise_type_error("%s must be a %s array that DLPack can share, not this %s", name,
                         describe(type).c_str(), nb::inst_name(object).c_str());
  }
  expect_kind(name, array, type, gpu);
  return array;
}

Output take_output(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu) {
  Output array;
  if (!nb::try_cast(object, array, false)) {
    take_input(name, object, type, gpu);
    throw nb::value_error((std::string(name) + " must be writable, not read-only").c_str());
  }
  const Input readable(array);
  expect_kind(name, readable, type, gpu);
  if (!is_dense(readable)) {
    throw nb::value_error((std::string(name) + " must be C-contiguous, not of strides " +
                           describe(Shape(array.stride_ptr(), array.ndim())))
                              .c_str());
  }
  return array;
}

std::optional<int64_t> merged_stride(const Input& array, size_t first, size_t end) {
  int64_t stride = 1;
  int64_t merged = 1;
  if (array.size() == 0) return stride;
  for (size_t axis = end; axis-- > first;) {
    if (array.shape(axis) == 1) continue;  // its stride means nothing
    if (merged == 1) stride = array.stride(axis);
    if (array.stride(axis) != stride * merged) return {};
    merged *= array.shape_ptr()[axis];
  }
  return stride;
}

bool is_dense(const Input& array) { return merged_stride(array, 0, array.ndim()) == 1; }

Input take_merged(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu,
                  size_t first) {
  const Input array = take_input(name, object, type, gpu);
  return merged_stride(array, first, array.ndim()) ? array : dense_copy(name, object, type, gpu);
}

Input take_dense(const char* name, nb::handle object, nb::dlpack::dtype type, Gpu gpu) {
  const Input array = take_input(name, object, type, gpu);
  return is_dense(array) ? array : dense_copy(name, object, type, gpu);
}

NumpyAllocator::NumpyAllocator() {
  const nb::module_ numpy = nb::module_::import_("numpy");
  ndarray_ = numpy.attr("ndarray");
  u8_ = numpy.attr("dtype")("uint8");
  f16_ = numpy.attr("dtype")("float16");
  f32_ = numpy.attr("dtype")("float32");
  i64_ = numpy.attr("dtype")("int64");
}

// NumPy owns the bytes, so they get its huge pages and its cache of small blocks.
nb::object NumpyAllocator::empty(Shape shape, nb::handle type, size_t item_bytes) const {
  constexpr size_t kCacheLine = 64;
  size_t bytes = item_bytes;
  nb::list extents;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > PTRDIFF_MAX - kCacheLine) {
      throw std::bad_alloc();
    }
    extents.append(extent);
  }
  const nb::object block = ndarray_(bytes + kCacheLine, u8_);
  const auto address = reinterpret_cast<uintptr_t>(nb::cast<Input>(block).data());
  return ndarray_(extents, type, block, -address % kCacheLine);
}

}  // namespace extattn::python
