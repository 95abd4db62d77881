// bf16 and int8 keep their tolerance on the activations and memories of real networks.
#include <cmath>
#include <functional>
#include <numeric>

#include "runtime/cpu/dispatch.h"
#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

enum class Outlier : std::uint8_t {
  wide_channels,     // they vary far more than the rest
  shifted_channels,  // they are far from zero in every token
  massive_tokens,    // a few tokens hold a huge value
  heavy_columns,     // the weights of channels that are nearly zero
  count
};

double deviation(const Matrix& matrix) {
  double sum = 0;
  double squares = 0;
  for (const double value : matrix.values) {
    sum += value;
    squares += value * value;
  }
  const auto count = static_cast<double>(matrix.values.size());
  return std::sqrt((squares / count) - std::pow(sum / count, 2));
}

float as_outlier(float value, Outlier kind, float size, size_t token) {
  if (kind == Outlier::wide_channels) return value * size;
  if (kind == Outlier::shifted_channels) return value + size;
  if (kind == Outlier::heavy_columns) return value / size;
  return token % 41 == 5 ? value + (3 * size) : value;
}

class Outliers : public AttentionTest {
 protected:
  // Each head has two odd channels. A trained layer may or may not have learnt to discount them.
  void add(AttentionCase& test, Outlier kind) {
    const size_t channels = test.shape.channels;
    const size_t inputs = test.memory.head_mode == EXTATTN_HEADS_FULL ? channels : 32;
    const float size = std::array{20.0F, 60.0F, 300.0F}[between(0, 2)];
    const bool is_discounted = kind == Outlier::heavy_columns || coin();
    for (const size_t odd : {3, 17}) {
      for (size_t at = odd; at < test.x.size(); at += inputs) {
        test.x[at] = as_outlier(test.x[at], kind, size, at / channels);
      }
      const float factor = kind == Outlier::heavy_columns ? size : 1 / size;
      for (size_t i = odd; is_discounted && i < test.memory.mk.size(); i += inputs)
        test.memory.mk[i] *= factor;
      for (size_t i = odd; is_discounted && i < test.qkv.size(); i += channels)
        test.qkv[i] *= factor;
    }
    Floats first_head;
    for (size_t i = 0; i < test.x.size(); ++i) {
      if (i % channels < inputs) first_head.push_back(test.x[i]);
    }
    give_unit_variance(test.memory.mk, {first_head, inputs});
    give_unit_variance(test.qkv, {test.x, channels});
  }

  static void give_unit_variance(Floats& weights, const Matrix& x) {
    const auto factor = weights.empty() ? 1 : static_cast<float>(deviation(linear(x, weights)));
    for (float& weight : weights) weight /= factor;
  }

  AttentionCase random_external(size_t batch, size_t tokens, Outlier kind) {
    AttentionCase test = random_case({batch, tokens, 64, coin() ? 64U : 37U, 0});
    draw_heads_and_norm(test, between(1, 2));
    if (test.memory.heads == 1) test.memory.head_mode = EXTATTN_HEADS_FULL;
    test.memory.eps = 1e-9;
    if (coin()) test.weights = Weights::per_call;
    draw_memory(test, coin());
    add(test, kind);
    return test;
  }

  static void for_each_kind(int count, const std::function<AttentionCase(Outlier)>& draw,
                            const std::function<void(const AttentionCase&)>& check) {
    for (int trial = 0; trial < trials(count); ++trial) {
      const int kind = trial % static_cast<int>(Outlier::count);
      SCOPED_TRACE(::testing::Message() << "kind " << kind);
      AttentionCase test = draw(static_cast<Outlier>(kind));
      for (const extattn_precision precision : {EXTATTN_BF16, EXTATTN_INT8}) {
        test.precision = precision;
        if (runtime::choose_products(target(), precision).group > 1) check(test);
      }
    }
  }

  static void expect_within_tolerance(const AttentionCase& test) { expect_matches_reference(test); }
};
EXTATTN_ON_EACH_CPU_TARGET(Outliers);

TEST_P(Outliers, ExternalAttentionKeepsItsTolerance) {
  const auto draw = [&](Outlier kind) {
    const bool is_short = between(0, 3) == 0;
    AttentionCase test = random_external(is_short ? 9 : 2, is_short ? between(6, 20) : 130, kind);
    if (!is_short && coin()) test.layout = static_cast<Layout>(between(0, 4));
    if (!is_short && between(0, 3) == 0) test.active_slots = {33, 37};
    return test;
  };
  for_each_kind(160, draw, expect_within_tolerance);
}

TEST_P(Outliers, SelfAttentionAndTheHybridKeepTheirs) {
  const auto draw = [&](Outlier kind) {
    AttentionCase test = random_case({1, 100, coin() ? 64U : 70U, coin() ? 64U : 0U, 1});
    if (coin()) test.weights = Weights::per_call;
    add(test, kind);
    return test;
  };
  for_each_kind(48, draw, expect_within_tolerance);
}

TEST_P(Outliers, NeitherThreadsNorTheRestOfTheBatchChangeABit) {
  const auto draw = [&](Outlier kind) {
    if (coin()) return random_external(between(50, 70), between(1, 12), kind);
    AttentionCase test = random_case({2, 300, 320, coin() ? 64U : 0U, 2});
    test.window = 3;
    add(test, kind);
    return test;
  };
  for_each_kind(12, draw, [](const AttentionCase& test) {
    const Floats y = test.run(test.create(with_threads(1))).y;
    EXPECT_EQ(test.run(test.create(with_threads(2))).y, y) << test;
    AttentionCase first = test;
    first.shape.batch = 1;
    first.x.resize(test.x.size() / test.shape.batch);
    const Floats alone = first.run(first.create(with_threads(2))).y;
    EXPECT_TRUE(std::equal(alone.begin(), alone.end(), y.begin())) << test;
  });
}

TEST_P(Outliers, SelfAttentionKeepsWhatDiffersBetweenNearlyEqualOutputs) {
  const auto draw = [&](Outlier) {
    AttentionCase test = random_case({1, between(100, 400), 96, coin() ? 64U : 0U, 3});
    if (coin()) {
      test.qkv_bias = normal(size_t{3} * 96);
    } else {
      for (float& value : test.x) value = std::max(value, 0.0F);
    }
    return test;
  };
  for_each_kind(12, draw, expect_within_tolerance);
}

// As the PyTorch modules train it, so that the output has almost no part that all tokens share.
TEST_P(Outliers, ACentredValueMemoryKeepsTheTolerance) {
  const auto draw = [&](Outlier) {
    const size_t slots = std::array{40, 64, 256, 1024}[between(0, 3)];
    AttentionCase test = random_case({1, 100, 48, slots, 0});
    test.memory.scale_by_tokens = coin();
    test.y_channels_first = coin();
    for (auto row = test.memory.mv.begin(); row != test.memory.mv.end();
         row += std::ssize(test.memory.mv) / 48) {
      const std::span values(row, slots);
      const float mean = std::reduce(values.begin(), values.end()) / static_cast<float>(slots);
      for (float& value : values) value -= mean;
    }
    return test;
  };
  for_each_kind(16, draw, expect_within_tolerance);
}

}  // namespace
}  // namespace extattn::testing
