// Every option of External Attention and the hybrid block, and the inputs that trip them.
#include <cmath>
#include <functional>
#include <limits>

#include "runtime/cpu/dispatch.h"
#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

// One that leaves a part of a vector on every target, and one that does not.
constexpr std::array<size_t, 2> kSlotCounts{7, 32};

class Forms : public AttentionTest {
 protected:
  AttentionCase random_form(size_t tokens, size_t most_samples = 3) {
    const size_t heads = coin() ? 1 : between(2, 4);
    const size_t slots = coin() ? up_to(70) : 16 * between(1, 5);
    AttentionCase test =
        random_case({between(1, most_samples), tokens, heads * up_to(70), slots, 0});
    draw_heads_and_norm(test, heads);
    if (test.memory.head_mode == EXTATTN_HEADS_FULL && coin()) test.out_channels = up_to(150);
    test.weights = static_cast<Weights>(between(0, 2));
    draw_memory(test, coin());
    if (coin()) {
      test.layout = static_cast<Layout>(between(0, 4));
      test.y_channels_first = coin();
    }
    if (coin()) draw_mask(test);
    draw_slot_limits(test);
    test.wants_attention = coin();
    return test;
  }

  static Matrix attention_of(const AttentionCase& test) {
    return test.sample_of(test.run(test.create(with_threads(1))).attention, 0);
  }
};
EXTATTN_ON_EACH_TARGET(Forms);

TEST_P(Forms, RandomCombinationsMatchTheReference) {
  for (int trial = 0; trial < trials(500); ++trial)
    expect_matches_reference(random_form(size_near_a_tile()));
}

TEST_P(Forms, RandomHybridsMatchTheReference) {
  for (int trial = 0; trial < trials(200); ++trial) {
    expect_matches_reference(random_hybrid(trial % 4 == 0 ? 0 : up_to(70)));
  }
}

class NarrowForms : public Forms {
 protected:
  static void for_each_precision(AttentionCase test,
                                 const std::function<void(const AttentionCase&)>& check) {
    for (const extattn_precision precision : {EXTATTN_BF16, EXTATTN_INT8}) {
      test.precision = precision;
      check(test);
    }
  }

  static void expect_within_tolerance(const AttentionCase& test) {
    for_each_precision(test, [](const AttentionCase& narrow) { expect_matches_reference(narrow); });
  }
};
EXTATTN_ON_EACH_CPU_TARGET(NarrowForms);

TEST_P(NarrowForms, RandomCombinationsMatchTheReference) {
  for (int trial = 0; trial < trials(300); ++trial)
    expect_within_tolerance(random_form(size_near_a_tile()));
}

TEST_P(NarrowForms, ShortSamplesTakeEveryOption) {
  for (int trial = 0; trial < trials(150); ++trial) {
    const AttentionCase test = random_form(between(1, 9), between(1, 40));
    expect_matches_reference(test);
    expect_within_tolerance(test);
  }
}

TEST_P(NarrowForms, RandomHybridsMatchTheReference) {
  for (int trial = 0; trial < trials(120); ++trial)
    expect_within_tolerance(random_hybrid(trial % 4 == 0 ? 0 : up_to(70)));
}

TEST_P(NarrowForms, AreNarrowWhereTheTargetHasTheInstruction) {
  for_each_precision(random_case({1, 100, 64, 64, 0}), [](const AttentionCase& test) {
    const double miss =
        error(test.sample_of(test.run(test.create(with_threads(1))).y, 0), test.expected(0));
    EXPECT_EQ(miss > kTolerance, runtime::choose_products(target(), test.precision).group > 1)
        << test;
  });
}

TEST_P(NarrowForms, L2SoftmaxTakesUnequalTokensTinyWeightsAndUniformAttention) {
  for (const size_t slots : {40, 64, 1024}) {
    AttentionCase test = random_case({1, runs_slowly() && slots > 64 ? 425U : 4225U, 48, slots, 0});
    constexpr std::array scales{0.0F, 1e-6F, 1.0F, 1e6F};
    for (size_t i = 0; i < test.x.size(); ++i) test.x[i] *= scales[i / 48 % scales.size()];
    for (float& weight : test.memory.mk) weight *= 1e-3F;
    for (float& weight : test.memory.mv) weight *= 1e-12F;
    expect_within_tolerance(test);
  }
}

TEST_P(NarrowForms, KeepANaNInItsOwnSample) {
  for (const size_t slots : {40, 64}) {
    AttentionCase spoilt = random_case({2, 100, 40, slots, 0});
    spoilt.x[7] = std::numeric_limits<float>::quiet_NaN();
    for_each_precision(spoilt, [](const AttentionCase& test) {
      const Floats y = test.run(test.create(with_threads(1))).y;
      EXPECT_TRUE(std::ranges::all_of(test.sample_of(y, 0).values, [](double v) {
        return std::isnan(v);
      })) << test;
      EXPECT_LE(error(test.sample_of(y, 1), test.expected(1)), kTolerances[test.precision]) << test;
    });
  }
}

TEST_P(NarrowForms, TheThreadCountChangesNoBit) {
  for (const AttentionShape& shape : kSharedShapes) {
    for_each_precision(random_case(shape), [](const AttentionCase& test) {
      EXPECT_TRUE(test.run(test.create(with_threads(2))) == test.run(test.create(with_threads(1))))
          << test;
    });
  }
}

TEST_P(Forms, TheThreadCountChangesNoBit) {
  for (int trial = 0; trial < trials(25); ++trial) {
    const AttentionCase test = random_form(between(500, 1500));
    EXPECT_TRUE(test.run(test.create(with_threads(2))) == test.run(test.create(with_threads(1))))
        << test;
  }
}

TEST_P(Forms, ShortSamplesInABatchGiveWhatEachGivesAlone) {
  for (int trial = 0; trial < trials(60); ++trial) {
    AttentionCase test =
        random_case({between(2, 70), between(1, 25), 2 * up_to(40), 16 * between(2, 9), 0});
    draw_heads_and_norm(test, between(1, 2));
    draw_memory(test, coin());
    expect_matches_reference(test);
    if (is_gpu()) continue;

    const Floats all = test.run(test.create(with_threads(2))).y;
    const auto size = static_cast<std::ptrdiff_t>(all.size() / test.shape.batch);
    test.shape.batch = 1;
    test.x.erase(test.x.begin(), test.x.end() - size);
    EXPECT_EQ(test.run(test.create(with_threads(1))).y, Floats(all.end() - size, all.end()))
        << test;
  }
}

TEST_P(Forms, ALongSampleKeepsItsScoresInY) {
  for (int trial = 0; trial < 10; trial += runs_slowly() ? 5 : 1) {
    const size_t slots = trial % 2 == 0 ? 32 : 37;
    AttentionCase test = random_case({trial < 8 ? 1U : 4U, between(33'000, 33'100), 4, slots, 0});
    test.memory.norm = kNorms[trial % kNorms.size()];
    test.out_channels = between(71, 80);
    test.wants_attention = trial > 5;
    draw_memory(test);
    if (trial > 3) draw_mask(test);
    expect_matches_reference(test);
    const Operator op = test.create(with_threads(2));
    EXPECT_TRUE(test.run(op) == test.run(test.create(with_threads(1)))) << test;

    const extattn_call call{1, test.shape.tokens};
    size_t bytes = 0;
    ASSERT_EQ(extattn_workspace_size(op.get(), &call, &bytes), EXTATTN_OK);
    EXPECT_LT(bytes, test.shape.tokens * slots * sizeof(float) / 4);
  }
}

TEST_P(Forms, AWindowFollowsItsQueriesThroughALongSample) {
  for (const size_t window : {0, 5, 100, 700}) {
    AttentionCase test = random_case({1, 1500, 8, 0, 2});
    test.window = window;
    expect_matches_reference(test);
  }
}

TEST_P(Forms, HugeLogitsMatchTheReference) {
  for (const extattn_norm norm : kNorms) {
    for (const size_t slots : kSlotCounts) {
      for (const float size : {100.0F, 1e4F}) {
        AttentionCase test = case_of_scores(150, slots, norm);
        for (float& score : test.x) score = size * std::tanh(score);
        // A level near 1e4 is rounded to 1e-3, as such a logit is.
        expect_matches_reference(test, std::max(kTolerance, 1e-7 * size));
      }
    }
  }
}

TEST_P(Forms, ATokenFarBelowTheRestKeepsItsOwnWeights) {
  for (const size_t slots : kSlotCounts) {
    for (const auto& [drop, eps] : {std::pair(30.0F, 1e-9), std::pair(120.0F, 0.0)}) {
      AttentionCase test = case_of_scores(100, slots, EXTATTN_SOFTMAX_L1);
      test.memory.eps = eps;
      for (size_t slot = 0; slot < slots; ++slot) test.x[(70 * slots) + slot] -= drop;
      const Matrix got = attention_of(test);
      const Matrix want = test.expected_attention(0);
      for (size_t slot = 0; slot < slots; ++slot) {
        EXPECT_NEAR(got.at(70, slot) / want.at(70, slot), 1, kTolerance) << test;
      }
    }
  }
}

TEST_P(Forms, ASlotFarBelowTheRestKeepsItsOwnWeights) {
  for (const size_t slots : kSlotCounts) {
    AttentionCase test = case_of_scores(100, slots, EXTATTN_SLOT_SOFTMAX_L1);
    test.memory.eps = 0;
    for (size_t i = 3; i < test.x.size(); i += slots) test.x[i] -= 120;
    expect_matches_reference(test);
  }
}

TEST_P(Forms, AMillionEqualLogitsEachGetAMillionth) {
  AttentionCase test = case_of_scores(1'000'000, 2, EXTATTN_SOFTMAX);
  std::ranges::fill(test.x, 0.7F);
  const auto [least, most] = std::ranges::minmax(attention_of(test).values);
  EXPECT_NEAR(least, 1e-6, 1e-11);
  EXPECT_NEAR(most, 1e-6, 1e-11);
}

TEST_P(Forms, ANaNSpreadsAsInTheReferenceAndNoFurther) {
  for (const extattn_norm norm : kNorms) {
    for (const size_t slots : kSlotCounts) {
      AttentionCase test = random_case({3, 150, 20, slots, 0});
      test.memory.norm = norm;
      test.x[test.x.size() / 2] = std::numeric_limits<float>::quiet_NaN();
      const Floats y = test.run(test.create(with_threads(1))).y;
      for (const size_t clean : {0, 2}) {
        EXPECT_LE(error(test.sample_of(y, clean), test.expected(clean)), kTolerance) << test;
      }
      const auto is_nan = [](double value) { return std::isnan(value); };
      EXPECT_TRUE(std::ranges::equal(test.sample_of(y, 1).values, test.expected(1).values, {},
                                     is_nan, is_nan))
          << test;
    }
  }
}

}  // namespace
}  // namespace extattn::testing
