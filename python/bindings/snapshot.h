// A copy of some weights, which tells whether they have changed since.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "python/bindings/arrays.h"

namespace extattn::python {

class Snapshot {
 public:
  // Each is a dense array on the host.
  explicit Snapshot(const nb::list& objects) {
    for (const nb::handle object : objects) {
      const Input array = take_dense("a weight", object, kAnyFloat, {});
      const auto* const bytes = static_cast<const std::byte*>(array.data());
      const Shape shape = shape_of(array);
      copies_.push_back(
          {array.dtype(), {shape.begin(), shape.end()}, {bytes, bytes + array.nbytes()}});
    }
  }

  [[nodiscard]] bool holds(const nb::list& objects) const {
    if (objects.size() != copies_.size()) return false;
    const auto* copy = copies_.data();
    for (const nb::handle object : objects) {
      Input array;
      if (!nb::try_cast(object, array, false) || !(copy++)->equals(array)) return false;
    }
    return true;
  }

 private:
  struct Copy {
    nb::dlpack::dtype type;
    Extents shape;
    std::vector<std::byte> bytes;

    [[nodiscard]] bool equals(const Input& array) const {
      return !gpu_of(array) && array.dtype() == type &&
             std::ranges::equal(shape_of(array), shape) && is_dense(array) &&
             std::memcmp(array.data(), bytes.data(), bytes.size()) == 0;
    }
  };

  std::vector<Copy> copies_;
};

}  // namespace extattn::python
