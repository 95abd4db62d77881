// What the tests take from the fixed-point kernels.
#include "generators/plan/constants.h"
#include "tests/support/on_each_target.h"

namespace extattn::testing {

const size_t kCpuTargets = 1;

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): cpu_target.cpp's is not static.
std::vector<size_t> OnEachTarget::tile_steps() { return {1, 4, 8, kFixedLanes, kChunkTokens}; }

}  // namespace extattn::testing
