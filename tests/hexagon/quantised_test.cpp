// The target "hexagon" on quantised arrays.
#include <gmock/gmock.h>

#include <limits>

#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

class Quantised : public AttentionTest {
 protected:
  static constexpr float kStep = 0.03F;

  // Rounds the case's x to what bytes can hold, and gives those.
  static std::vector<std::uint8_t> quantise(AttentionCase& test, int zero) {
    std::vector<std::uint8_t> bytes;
    for (float& value : test.x) {
      const long steps = std::isnan(value) ? 0 : std::lround(value / kStep);
      bytes.push_back(static_cast<std::uint8_t>(std::clamp<long>(steps + zero, 0, 255)));
      value = kStep * static_cast<float>(bytes.back() - zero);
    }
    return bytes;
  }

  // Returns y in steps from its zero.
  template <typename T>
  Floats run(AttentionCase& test, float y_step, int y_zero) {
    const int x_zero = static_cast<int>(between(110, 145));
    const Edge edge = kEdges[between(0, 1)];
    const Guarded<std::uint8_t> x(quantise(test, x_zero), edge);
    const Guarded<T> y(test.shape.batch * test.shape.tokens * test.out_channels, edge);
    const extattn_quantised arrays{
        x.data(), kStep, x_zero, y.data(), y_step, y_zero, std::numeric_limits<T>::digits};
    test.precision = EXTATTN_INT8;
    Workspace workspace;
    EXPECT_EQ(test.create({}).run({.batch = test.shape.batch,
                                   .tokens = test.shape.tokens,
                                   .mask = test.mask.empty() ? nullptr : test.mask.data(),
                                   .quantised = &arrays},
                                  workspace),
              EXTATTN_OK)
        << extattn_last_error();
    Floats steps;
    for (const T each : y.values()) steps.push_back(static_cast<float>(each - y_zero));
    return steps;
  }

  template <typename T>
  void expect_within_tolerance(AttentionCase test) {
    double largest = 1e-30;
    for (size_t sample = 0; sample < test.shape.batch; ++sample) {
      for (const double value : test.expected(sample).values)
        largest = std::max(largest, std::abs(value));
    }
    const int zero = std::numeric_limits<T>::max() / 2;
    const auto step = static_cast<float>(1.1 * largest / zero);
    Floats y = run<T>(test, step, zero);
    for (size_t i = 0; i < y.size(); ++i) {
      if (!test.mask.empty() && test.mask[i / test.out_channels] == 0) {
        ASSERT_EQ(y[i], 0);
      }
      y[i] *= step;
    }
    for (size_t sample = 0; sample < test.shape.batch; ++sample) {
      EXPECT_LE(error(test.sample_of(y, sample), test.expected(sample)), kTolerances[EXTATTN_INT8])
          << test;
    }
  }
};
EXTATTN_ON_EACH_TARGET(Quantised);

TEST_P(Quantised, SixteenBitsHoldEveryForm) {
  for (int trial = 0; trial < trials(100); ++trial) {
    const size_t heads = between(1, 3);
    AttentionCase test = random_case(
        {between(1, 2), up_to(150), heads * up_to(70), up_to(70), trial % 3 == 0 ? heads : 0});
    draw_heads_and_norm(test, heads);
    draw_memory(test, coin());
    if (coin()) draw_mask(test);
    expect_within_tolerance<std::uint16_t>(test);
  }
  expect_within_tolerance<std::uint16_t>(random_case({1, 197, 768, 64}));
}

TEST_P(Quantised, EightBitsHoldAnOutputThatVariesBetweenTokens) {
  for (const extattn_norm norm : {EXTATTN_SOFTMAX_L1, EXTATTN_SLOT_SOFTMAX}) {
    AttentionCase test = random_case({2, 100, 200, 32});
    test.memory.norm = norm;
    draw_mask(test);
    expect_within_tolerance<std::uint8_t>(test);
  }
}

TEST_P(Quantised, AnOutputRoundsAndSaturates) {
  AttentionCase test = random_case({1, 1, 1, 1});
  test.out_channels = 6;
  test.memory.mv.assign(6, 0);
  test.memory.value_bias = {-1e6F, -2.6F, -0.4F, 0.6F, 300.0F, 1e6F};
  EXPECT_EQ(run<std::uint8_t>(test, 1, 10), (Floats{-10, -3, 0, 1, 245, 245}));
  EXPECT_EQ(run<std::uint16_t>(test, 1, 10), (Floats{-10, -3, 0, 1, 300, 65525}));
  EXPECT_EQ(run<std::uint8_t>(test, 1e-30F, 10), (Floats{-10, -10, -10, 245, 245, 245}));
}

TEST_P(Quantised, ABadCallIsNamed) {
  AttentionCase test = random_case({1, 2, 4, 3});
  test.precision = EXTATTN_INT8;
  const Operator op = test.create({});
  alignas(2) std::array<std::uint8_t, 32> memory{};
  const auto expect_failure = [&](const extattn_quantised& arrays, const char* message,
                                  const float* x = nullptr) {
    Workspace workspace;
    EXPECT_EQ(op.run({.batch = 1, .tokens = 2, .x = x, .quantised = &arrays}, workspace),
              EXTATTN_INVALID_ARGUMENT);
    EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr(message));
    EXPECT_THAT(memory, ::testing::Each(0));
  };
  std::uint8_t* const x = &memory[16];
  std::uint8_t* const y = memory.data();
  expect_failure({x, 1, 0, y, 1, 9, 8}, "x and y must be NULL", test.x.data());
  expect_failure({x, 1, 0, y, 1, 9, 0}, "y_bits must be 8 or 16, not 0");
  expect_failure({x, 0, 0, y, 1, 9, 8}, "x_step must be finite and above 0");
  expect_failure({x, 1, 0, y, -1, 9, 8}, "y_step must be finite and above 0");
  expect_failure({x, 1, 256, y, 1, 9, 16}, "x_zero must be from 0 to 255, not 256");
  expect_failure({x, 1, 0, y, 1, -1, 16}, "y_zero must be from 0 to 65535, not -1");
  expect_failure({nullptr, 1, 0, y, 1, 9, 8}, "x is NULL");
  expect_failure({x, 1, 0, y + 1, 1, 9, 16}, "y is not aligned");
  expect_failure({x, 1, 0, y + 2, 1, 9, 16}, "y must not overlap x");
}

}  // namespace
}  // namespace extattn::testing
