// Chooses a block's tile for a product.
#pragma once

#include <gpu_kernels.h>

#include <algorithm>
#include <span>

#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {

// A multiprocessor has the registers for about this many.
inline constexpr size_t kResidentBlocks = 3;

struct ProductShape {
  size_t tokens;
  size_t features;
  size_t depth;
  size_t segments;
  size_t products;
  bool block_takes_all_features;
};

// In cycles, by a model of a multiprocessor. SIZE_MAX if a block would not fit.
size_t estimate_time(const Properties& device, const Tile& tile, const ProductShape& shape);

template <typename TileKernels>
const TileKernels& choose_tile(const Device& device, std::span<const TileKernels> tiles,
                               const ProductShape& shape) {
  return *std::ranges::min_element(tiles, {}, [&](const TileKernels& each) {
    return estimate_time(device.properties(), each.tile, shape);
  });
}

// For a block that holds this many features at once.
template <typename TileKernels>
[[nodiscard]] Status check_a_tile_fits(const Device& device, std::span<const TileKernels> tiles,
                                       size_t features) {
  const ProductShape shape{1, features, 1, 1, 1, true};
  const Properties& properties = device.properties();
  if (estimate_time(properties, choose_tile(device, tiles, shape).tile, shape) != SIZE_MAX)
    return EXTATTN_OK;
  return fail(EXTATTN_UNSUPPORTED,
              "no tile of this operator fits the %zu bytes of shared memory of %s",
              properties.shared_bytes, properties.name.data());
}

}  // namespace extattn::runtime::gpu
