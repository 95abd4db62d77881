// What the tests take from the list of kernels.
#include "runtime/cpu/dispatch.h"
#include "tests/support/on_each_target.h"

namespace extattn::testing {

const size_t kCpuTargets = std::size(runtime::kTargets);

const runtime::Target& OnEachTarget::target() {
  return runtime::kTargets[GetParam() % kCpuTargets];
}

std::vector<size_t> OnEachTarget::tile_steps() {
  const auto tiles = runtime::plain_products(target()).tiles;
  const Tile tile = tiles[between(0, tiles.size() - 1)].tile;
  return {1, target().lanes, static_cast<size_t>(tile.rows), tile.vectors * target().lanes, 24};
}

}  // namespace extattn::testing
