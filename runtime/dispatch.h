// Chooses kernels: a target for the CPU, and a tile for a shape.
#pragma once

#include <kernel_table.h>

#include "runtime/error.h"
#include "runtime/sizes.h"

namespace extattn::runtime {

// A null name asks for the fastest target that runs here.
[[nodiscard]] Status choose_target(const char* name, const Target*& target);

// Every tile's height divides this, so a block of a multiple of it has no partial tile.
inline constexpr size_t kRowGroup = 24;

// The tile that makes a product of this size soonest, counting the padding that it would compute.
const TileKernels& choose_tile(const Target& target, size_t columns, size_t rows = kRowGroup);

}  // namespace extattn::runtime
