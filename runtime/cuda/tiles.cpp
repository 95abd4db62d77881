#include "runtime/cuda/tiles.h"

#include "generators/plan/constants.h"

namespace extattn::runtime::gpu {

size_t estimate_time(const Properties& device, const Tile& tile, const ProductShape& shape) {
  const size_t panels = divide_up(shape.features, tile.features);
  const size_t own_panels = shape.block_takes_all_features ? panels : 1;
  const size_t blocks =
      divide_up(shape.tokens, tile.tokens) * (panels / own_panels) * shape.products;
  const size_t steps = own_panels * shape.segments * divide_up(shape.depth, tile.depth);

  const size_t staged = (tile.tokens + tile.features + 8) * (tile.depth + 4);
  const size_t shared_bytes =
      sizeof(float) * (((tile.tokens + 4) * tile.features * own_panels) + staged + 1024);
  if (shared_bytes > device.shared_bytes) return SIZE_MAX;
  const size_t area = tile.tokens * tile.features / kGpuThreads;
  const size_t resident = std::min(device.shared_bytes / shared_bytes, kResidentBlocks);

  // What each thread issues: tensor instructions and their operands, staging, and the steps after
  // the product.
  const size_t issued = (steps * ((((area / 4) + 3) * tile.depth) + (3 * staged / kGpuThreads))) +
                        (own_panels * area * 10) + 300;
  const size_t waiting = (steps * 800) + 2000;
  const size_t each_takes = divide_up(blocks, device.multiprocessors);
  return (each_takes * issued) + (divide_up(each_takes, resident) * waiting);
}

}  // namespace extattn::runtime::gpu
