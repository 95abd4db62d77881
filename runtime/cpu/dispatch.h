// The CPU's kernels, and how to choose and call them.
#pragma once

#include <kernel_table.h>

#include <type_traits>

#include "runtime/common/error.h"
#include "runtime/common/sizes.h"

namespace extattn::runtime {

struct Cpu {
  const Target* target = nullptr;
  extattn_precision precision = EXTATTN_F32;
};

// Null unless the target has them and this CPU can run them.
inline const Products* find_products(const Target& target, Arithmetic arithmetic) {
  const Products* const found = target.products[static_cast<size_t>(arithmetic)];
  return found != nullptr && found->runs_here() ? found : nullptr;
}

inline const Products& plain_products(const Target& target) { return *target.products[0]; }

// Those of the precision's own instruction, or of one that can stand in for it, or else plain ones.
inline const Products& choose_products(const Target& target, extattn_precision precision) {
  const Products* asked = find_products(target, static_cast<Arithmetic>(precision));
  if (asked == nullptr && precision == EXTATTN_BF16)
    asked = find_products(target, Arithmetic::paired_int16);
  return asked != nullptr ? *asked : plain_products(target);
}

template <typename Parameter, typename Argument>
Parameter as_parameter(Argument argument) {
  if constexpr (std::is_pointer_v<Parameter>) {
    return static_cast<Parameter>(const_cast<void*>(static_cast<const void*>(argument)));
  } else {
    return static_cast<Parameter>(argument);
  }
}

// A kernel on blocks takes plain pointers, although Halide declares them as buffers.
template <typename... Parameters, typename... Arguments>
void call_kernel(int (*kernel)(Parameters...), Arguments... arguments) {
  kernel(as_parameter<Parameters>(arguments)...);
}

}  // namespace extattn::runtime
