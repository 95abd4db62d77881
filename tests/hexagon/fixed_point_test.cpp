// The target "hexagon" on f32 arrays.
#include <gmock/gmock.h>

#include <limits>
#include <thread>

#include "generators/plan/constants.h"
#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

class FixedPoint : public AttentionTest {
 protected:
  // Drops the options that this target refuses.
  static AttentionCase in_int8(AttentionCase test) {
    test.precision = EXTATTN_INT8;
    test.weights = Weights::fixed;
    test.wants_attention = false;
    if (test.layout == Layout::channels_first || test.layout == Layout::spaced_columns)
      test.layout = Layout::tokens_first;
    return test;
  }

  static void expect_within_tolerance(const AttentionCase& test) {
    expect_matches_reference(in_int8(test));
  }

  static void expect_refused(const AttentionCase& test, const std::string& name) {
    const Operator op = test.create(with_threads(1));
    EXPECT_EQ(op.status(), EXTATTN_UNSUPPORTED) << name;
    EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr(name));
  }
};
EXTATTN_ON_EACH_TARGET(FixedPoint);

TEST_P(FixedPoint, RandomFormsMatchTheReference) {
  for (int trial = 0; trial < trials(300); ++trial) {
    const size_t heads = coin() ? 1 : between(2, 4);
    AttentionCase test =
        random_case({between(1, 2), size_near_a_tile(), heads * up_to(70), up_to(70), 0});
    draw_heads_and_norm(test, heads);
    if (test.memory.head_mode == EXTATTN_HEADS_FULL && coin()) test.out_channels = up_to(300);
    draw_memory(test, coin());
    draw_slot_limits(test);
    test.layout = static_cast<Layout>(between(0, 4));
    if (coin()) draw_mask(test);
    expect_within_tolerance(test);
  }
}

TEST_P(FixedPoint, RandomHybridsMatchTheReference) {
  for (int trial = 0; trial < trials(100); ++trial)
    expect_within_tolerance(random_hybrid(trial % 4 == 0 ? 0 : up_to(70)));
}

// In bytes, one rounding here can pass the tolerance. One slot's logit is only its score's sign.
TEST_P(FixedPoint, FewChannelsSlotsOrTokensMatchTheReference) {
  const auto few_or_many = [&] { return coin() ? between(1, 4) : between(5, 40); };
  for (int trial = 0; trial < trials(500); ++trial) {
    const size_t heads = between(1, 3);
    const size_t slots = trial % 5 == 0 ? 0 : few_or_many();
    AttentionCase test = random_case(
        {1, coin() ? few_or_many() : 100, heads * few_or_many(), slots, trial % 5 < 2 ? heads : 0});
    if (slots > 0) {
      draw_heads_and_norm(test, heads);
      if (test.shape.heads == 0 && test.memory.head_mode == EXTATTN_HEADS_FULL)
        test.out_channels = few_or_many();
      draw_memory(test, coin());
    }
    expect_within_tolerance(test);
  }
}

// As in a Vision Transformer's residual stream, a few channels are large in every token.
TEST_P(FixedPoint, OutlierChannelsLeaveTheOthersTheirPrecision) {
  for (const extattn_norm norm : kNorms) {
    for (const AttentionShape& shape :
         {AttentionShape{1, 100, 192, 64, 0}, {1, 70, 96, 0, 3}, {1, 70, 96, 32, 3}}) {
      AttentionCase test = random_case(shape);
      test.memory.norm = norm;
      for (size_t i = 0; i < test.x.size(); ++i) {
        if (i % 48 == 5) test.x[i] += 200;
        test.x[i] /= 30;
      }
      expect_within_tolerance(test);
    }
  }
}

TEST_P(FixedPoint, SelfAttentionKeepsWhatDiffersBetweenNearlyEqualOutputs) {
  AttentionCase test = random_case({1, 200, 96, 0, 3});
  for (float& value : test.x) value = std::max(value, 0.0F);
  test.out_bias = normal(96);
  expect_within_tolerance(test);
}

TEST_P(FixedPoint, ZeroedOrNullOptionsGiveInt8) {
  AttentionCase test = random_case({1, 40, 32, 16, 0});
  const Results in_int8_by_name = test.run(in_int8(test).create({}));
  EXPECT_TRUE(test.run(test.create({})) == in_int8_by_name);

  const extattn_ea_config config{32, 16, test.memory.mk.data(), test.memory.mv.data()};
  extattn_operator* op = nullptr;
  EXPECT_EQ(extattn_create_ea(&config, nullptr, &op), EXTATTN_OK) << extattn_last_error();
  extattn_destroy(op);
}

TEST_P(FixedPoint, MatchesTheReferenceOnEdgeAndPublishedShapes) {
  for (const extattn_norm norm : kNorms) {
    for (const AttentionShape& shape : {AttentionShape{1, 1, 1, 1},
                                        {2, 1, 40, 9},
                                        {1, 30, 1, 9},
                                        {1, 30, 9, 1},
                                        {1, 64, 64, 64}}) {
      AttentionCase test = random_case(shape);
      test.memory.norm = norm;
      expect_within_tolerance(test);
    }
  }
  expect_within_tolerance(random_case({1, 197, 768, 64}));
  expect_within_tolerance(random_case({1, 197, 192, 64, 3}));
}

TEST_P(FixedPoint, L2SoftmaxTakesUnequalTokensTinyWeightsAndUniformAttention) {
  AttentionCase test = random_case({1, 4225, 16, runs_slowly() ? 64U : 1024U, 0});
  constexpr std::array scales{0.0F, 1e-30F, 1e-12F, 1e-6F, 1.0F, 1e6F, 1e17F};
  for (size_t i = 0; i < test.x.size(); ++i) test.x[i] *= scales[i / 16 % scales.size()];
  for (float& weight : test.memory.mk) weight *= 1e-3F;
  for (float& weight : test.memory.mv) weight *= 1e-12F;
  expect_within_tolerance(test);
}

// Scores of -1, 0 and 1 times a size are exact in bytes, so what is left is the steps' own error.
TEST_P(FixedPoint, TheStepsAreGoodToTheLastByteAtAnySizeOfLogit) {
  for (const extattn_norm norm : kNorms) {
    for (const float size : {0.01F, 1.0F, 100.0F, 8000.0F}) {
      AttentionCase test = in_int8(case_of_scores(150, 40, norm));
      for (float& score : test.x) score = size * (static_cast<float>(between(0, 2)) - 1);
      test.memory.mv = test.memory.mk;
      expect_matches_reference(test, 5e-3);
    }
  }
}

TEST_P(FixedPoint, ATokenOrASlotFarBelowTheRestKeepsItsOwnWeights) {
  for (const extattn_norm norm : {EXTATTN_SOFTMAX_L1, EXTATTN_SLOT_SOFTMAX_L1}) {
    for (const auto& [drop, eps] : {std::pair(30.0F, 1e-9), std::pair(120.0F, 0.0)}) {
      AttentionCase test = case_of_scores(100, 32, norm);
      test.memory.eps = eps;
      for (float& score : test.x) score = 0;
      for (size_t slot = 0; slot < 32; ++slot) test.x[(size_t{70} * 32) + slot] = -drop;
      test.memory.key_bias.assign(32, 0);
      test.memory.key_bias[3] = -drop;
      expect_within_tolerance(test);
    }
  }
}

TEST_P(FixedPoint, SumsManyEqualTokens) {
  AttentionCase test = in_int8(random_case({1, runs_slowly() ? 5000U : 1'000'000U, 1, 1}));
  std::ranges::fill(test.x, 0.7F);
  expect_matches_reference(test, 1e-3);
}

TEST_P(FixedPoint, AWindowFollowsItsQueriesPastTheLimitOnKeys) {
  AttentionCase test = random_case({1, 700, 16, 0, 2});
  for (const size_t window : {0, 5, 100}) {
    test.window = window;
    expect_within_tolerance(test);
  }
  const extattn_call call{1, 100'000};
  size_t bytes = 0;
  EXPECT_EQ(extattn_workspace_size(in_int8(test).create({}).get(), &call, &bytes), EXTATTN_OK);
  test.window.reset();
  EXPECT_EQ(extattn_workspace_size(in_int8(test).create({}).get(), &call, &bytes),
            EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr("at most 16384 keys"));
}

TEST_P(FixedPoint, ANaNSpoilsItsOwnSampleAndNoOther) {
  for (const size_t heads : {0, 2}) {
    AttentionCase test = in_int8(random_case({2, 100, 40, 20, heads}));
    test.x[7] = std::numeric_limits<float>::quiet_NaN();
    const Floats y = test.run(test.create({})).y;
    EXPECT_THAT(test.sample_of(y, 0).values, ::testing::Each(::testing::IsNan()));
    EXPECT_LE(error(test.sample_of(y, 1), test.expected(1)), kTolerances[EXTATTN_INT8]);
  }
}

TEST_P(FixedPoint, AnApplicationsThreadsChangeNoBit) {
  const auto on_threads = [](void* calls, void (*task)(void*, size_t), void* argument,
                             size_t count) {
    ++*static_cast<int*>(calls);
    std::vector<std::thread> threads;
    for (size_t i = count; i-- > 0;) threads.emplace_back(task, argument, i);
    for (std::thread& thread : threads) thread.join();
  };
  for (const AttentionShape& shape : {AttentionShape{2, 500, 150, 70, 0}, {1, 300, 100, 24, 4}}) {
    const AttentionCase test = in_int8(random_case(shape));
    int calls = 0;
    EXPECT_TRUE(test.run(test.create({3, nullptr, {on_threads, &calls}})) ==
                test.run(test.create(with_threads(1))));
    EXPECT_GT(calls, 0);
  }
}

TEST_P(FixedPoint, RefusesByNameWhatItDoesNotRun) {
  const AttentionCase good = in_int8(random_case({1, 4, 8, 8}));
  AttentionCase test = good;
  test.precision = EXTATTN_BF16;
  expect_refused(test, "only int8, not bf16");
  (test = good).weights = Weights::per_call;
  expect_refused(test, "weights_per_call");
  expect_refused(in_int8(random_case({1, 1, 1, kMostFixedTerms + 1})), "at most 16384 slots");
  (test = good).memory.mv[5] = std::numeric_limits<float>::infinity();
  EXPECT_EQ(test.create({}).status(), EXTATTN_INVALID_ARGUMENT);
  EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr("mv and its bias to be finite"));
  EXPECT_EQ(good.create({.target = "neon"}).status(), EXTATTN_INVALID_ARGUMENT);

  float attention = 0;
  const std::array<std::ptrdiff_t, 3> strides{64, 16, 2};
  for (auto [call, name] : {std::pair(extattn_call{.channels_first = 1}, "channels_first"),
                            {{.x_strides = strides.data()}, "a stride between channels"},
                            {{.attention = &attention}, "the attention output"}}) {
    call.batch = call.tokens = 1;
    EXPECT_EQ(extattn_run(good.create({}).get(), &call), EXTATTN_UNSUPPORTED);
    EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr(name));
  }
}

}  // namespace
}  // namespace extattn::testing
