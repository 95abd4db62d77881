// The paired product is as accurate as the plain one, whatever its operands hold.
#include <cmath>
#include <limits>

#include "runtime/cpu/dispatch.h"
#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

class Paired : public AttentionTest {
 protected:
  void SetUp() override {
    AttentionTest::SetUp();
    if (runtime::find_products(target(), Arithmetic::paired) == nullptr)
      GTEST_SKIP() << "it has no paired product";
  }

  // External Attention under each norm, or self-attention, wide enough to be paired.
  AttentionCase wide_case(int trial) {
    const bool is_self = trial % 6 == 5;
    AttentionCase test =
        random_case({2, between(100, 140), between(64, trial % 7 == 0 ? 1000 : 300),
                     is_self ? 0 : between(48, 100), is_self ? 1U : 0U});
    test.memory.norm = kNorms[trial % kNorms.size()];
    return test;
  }

  static void scale(Floats& values, float factor) {
    for (float& value : values) value *= factor;
  }

  static void expect_as_accurate(const AttentionCase& test) {
    const auto miss = [&](const char* name) {
      return error(test.sample_of(test.run(test.create({1, name})).y, 0), test.expected(0));
    };
    EXPECT_LE(miss(target_name()), std::max(2e-5, 2 * miss("baseline"))) << test;
  }
};
EXTATTN_ON_EACH_CPU_TARGET(Paired);

TEST_P(Paired, TakesReluOutputsWithAnyMean) {
  for (int trial = 0; trial < trials(90); ++trial) {
    AttentionCase test = wide_case(trial);
    const float mean = std::array{0.0F, 1.0F, 2.0F, 3.0F, 30.0F, 300.0F}[between(0, 5)];
    for (float& value : test.x) value = std::max(value + mean, 0.0F);
    expect_as_accurate(test);
  }
}

// A layer may have learnt to discount an outlier, or to magnify a faint channel.
TEST_P(Paired, TakesOutlierChannels) {
  for (int trial = 0; trial < trials(120); ++trial) {
    AttentionCase test = wide_case(trial);
    const float size = std::array{1e-4F, 0.01F, 30.0F, 300.0F, 3000.0F, 1e6F}[between(0, 5)];
    const size_t channels = test.shape.channels;
    const size_t odd = between(0, channels - 1);
    for (size_t i = odd; i < test.x.size(); i += channels) test.x[i] *= size;
    const bool is_undone = size < 1 || size > 300 || coin();
    for (Floats* weights : {&test.memory.mk, &test.qkv}) {
      for (size_t i = odd; is_undone && i < weights->size(); i += channels) (*weights)[i] /= size;
    }
    expect_as_accurate(test);
  }
}

TEST_P(Paired, TakesTokensAndWeightsOfAnySize) {
  int trial = 0;
  for (const float size : {1e-15F, 1e-7F, 100.0F, 1e7F, 1e15F}) {
    for (const float of_values : {1e-15F, 1.0F, 1e15F}) {
      AttentionCase test = wide_case(trial++);
      scale(test.x, size);
      scale(test.memory.mk, 1 / size);
      scale(test.qkv, 1 / size);
      scale(test.memory.mv, of_values);
      scale(test.out, of_values);
      expect_as_accurate(test);
    }
  }
}

TEST_P(Paired, KeepsANaNInItsOwnSample) {
  for (const size_t tokens : {3, 100}) {
    AttentionCase test = random_case({2, tokens, 128, 96, 0});
    const Floats clean = test.run(test.create(with_threads(1))).y;
    test.x[7] = std::numeric_limits<float>::quiet_NaN();
    const Floats y = test.run(test.create(with_threads(1))).y;
    EXPECT_TRUE(std::isnan(y[0]));
    EXPECT_EQ(test.sample_of(y, 1).values, test.sample_of(clean, 1).values);
  }
}

}  // namespace
}  // namespace extattn::testing
