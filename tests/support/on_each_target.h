#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>

#include "runtime/dispatch.h"
#include "tests/support/reference.h"

namespace extattn::testing {

// A test that runs once for each target in the kernel list, on seeded random data.
class OnEachTarget : public ::testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    if (!target().runs_here()) GTEST_SKIP() << "this CPU cannot run " << target().name;
  }

  static const runtime::Target& target() { return runtime::kTargets[GetParam()]; }

  size_t between(size_t least, size_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  // One of the smallest sizes, or within one of a few vectors, tiles or groups of rows.
  size_t size_near_a_tile() {
    const runtime::TileKernels& tile = target().tiles[between(0, target().tiles.size() - 1)];
    const std::array steps{size_t{1}, target().lanes, tile.rows, tile.columns, runtime::kRowGroup};
    const size_t step = steps[between(0, steps.size() - 1)];
    const size_t multiple = step * between(1, 4);
    return std::max<size_t>(1, multiple + between(0, 2) - 1);
  }

  // Normal, with variance 1 / fan_in.
  Floats normal(size_t count, size_t fan_in = 1) {
    std::normal_distribution<float> draw(0, 1 / std::sqrt(static_cast<float>(fan_in)));
    Floats values(count);
    std::ranges::generate(values, [&] { return draw(random_); });
    return values;
  }

 private:
  std::mt19937 random_{2021};
};

inline std::string target_name(const ::testing::TestParamInfo<size_t>& info) {
  return runtime::kTargets[info.param].name;
}

}  // namespace extattn::testing

#define EXTATTN_ON_EACH_TARGET(Suite)                                                   \
  INSTANTIATE_TEST_SUITE_P(                                                             \
      , Suite, ::testing::Range<std::size_t>(0, std::size(extattn::runtime::kTargets)), \
      extattn::testing::target_name)
