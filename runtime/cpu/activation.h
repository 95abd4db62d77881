#pragma once

#include "runtime/common/destination.h"
#include "runtime/cpu/dispatch.h"

namespace extattn::runtime {

// Calls write(Destination) for a kernel that applies every activation but SiLU. A register tile
// leaves no room for its constants, so it gets a pass of its own while y is in cache.
template <typename Write>
void write_activated(const Target& target, Destination to, size_t rows, size_t columns,
                     const Write& write) {
  const bool is_silu = to.activation == Activation::silu;
  if (is_silu) to.activation = Activation::none;
  write(to);
  if (!is_silu) return;
  const bool is_dense = to.y.stride == columns;
  call_kernel(target.silu, is_dense ? 1 : rows, is_dense ? rows * columns : columns, to.y.data,
              to.y.stride, to.y.data);
}

}  // namespace extattn::runtime
