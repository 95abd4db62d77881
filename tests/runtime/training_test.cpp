// The backward pass, dropout, and arrays of 16-bit floats.
#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <numeric>

#include "tests/support/case_arrays.h"

namespace extattn::testing {
namespace {

using ::testing::HasSubstr;
using Bytes = std::vector<std::byte>;

#ifdef __aarch64__
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif

constexpr std::array kTypes{EXTATTN_FLOAT32, EXTATTN_BFLOAT16, EXTATTN_FLOAT16};

size_t size_of(extattn_type type) { return type == EXTATTN_FLOAT32 ? 4 : 2; }

Bytes encode(const Floats& values, extattn_type type) {
  Bytes bytes(values.size() * size_of(type));
  for (size_t i = 0; i < values.size(); ++i) {
    auto bits = std::bit_cast<std::uint32_t>(values[i]);
    if (type == EXTATTN_BFLOAT16) bits = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    if (type == EXTATTN_FLOAT16)
      bits = std::bit_cast<std::uint16_t>(static_cast<Float16>(values[i]));
    std::memcpy(&bytes[i * size_of(type)], &bits, size_of(type));
  }
  return bytes;
}

Floats decode(const Bytes& bytes, extattn_type type) {
  Floats values(bytes.size() / size_of(type));
  for (size_t i = 0; i < values.size(); ++i) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * size_of(type)], size_of(type));
    values[i] = type == EXTATTN_FLOAT16
                    ? static_cast<float>(std::bit_cast<Float16>(static_cast<std::uint16_t>(bits)))
                    : std::bit_cast<float>(type == EXTATTN_BFLOAT16 ? bits << 16 : bits);
  }
  return values;
}

Floats rounded(const Floats& values, extattn_type type) {
  return decode(encode(values, type), type);
}

// x, mk, mv, key_bias and value_bias.
constexpr size_t kInputs = 5;
using Inputs = std::array<Floats*, kInputs>;

Inputs inputs_of(AttentionCase& test) {
  Memory& memory = test.memory;
  return {&test.x, &memory.mk, &memory.mv, &memory.key_bias, &memory.value_bias};
}

struct Step {
  Floats of_y;  // empty for a forward pass alone
  extattn_type x_type = EXTATTN_FLOAT32;
  extattn_type y_type = EXTATTN_FLOAT32;
  Layout of_y_layout = Layout::tokens_first;
  unsigned wanted = ~0U;  // a bit for each input
  float dropout = 0;
  std::uint64_t seed = 0;
};

// All are tokens-first.
struct Outcome {
  Floats y;
  Floats attention;
  std::array<Floats, kInputs> gradients;

  bool operator==(const Outcome&) const = default;
};

void run_guarded(const Operator& op, extattn_call call, Edge edge) {
  ASSERT_EQ(extattn_workspace_size(op.get(), &call, &call.workspace_bytes), EXTATTN_OK)
      << extattn_last_error();
  const Guarded<std::byte> workspace(call.workspace_bytes, edge);
  call.workspace = workspace.data();
  ASSERT_EQ(extattn_run(op.get(), &call), EXTATTN_OK) << extattn_last_error();
}

Outcome take_step(AttentionCase test, const Step& step, const extattn_options& options,
                  Edge edge = Edge::end) {
  const AttentionShape& shape = test.shape;
  const Operator op = test.create(options);
  const Layout dense = test.y_channels_first ? Layout::channels_first : Layout::tokens_first;
  Copies copy(edge);
  const auto place = [&](const Floats& values, const Placement& placement, extattn_type type) {
    return copy(encode(placement.spread(values), type)) +
           (placement.origin * static_cast<std::ptrdiff_t>(size_of(type)));
  };
  const Placement of_x(shape, shape.channels, test.layout);
  const size_t rows = shape.batch * shape.tokens;
  const size_t columns = test.memory.heads * shape.slots;
  const Guarded<std::byte> y(rows * test.out_channels * size_of(step.y_type), edge);
  const Guarded<float> attention(test.wants_attention ? rows * columns : 0, edge);
  const Guarded<float> logsumexp(shape.batch * columns, edge);
  const extattn_weights weights = copy.weights_of(test);
  const extattn_typed arrays{place(test.x, of_x, step.x_type), step.x_type, y.data(), step.y_type};
  extattn_call call{.batch = shape.batch,
                    .tokens = shape.tokens,
                    .channels_first = test.y_channels_first ? 1 : 0,
                    .x_strides = of_x.strides.data(),
                    .mask = copy(test.mask),
                    .weights = test.weights != Weights::fixed ? &weights : nullptr,
                    .active_slots = copy(test.active_slots),
                    .attention = test.wants_attention ? attention.data() : nullptr,
                    .typed = &arrays,
                    .dropout = step.dropout,
                    .seed = step.seed,
                    .column_logsumexp = step.of_y.empty() ? nullptr : logsumexp.data()};
  run_guarded(op, call, edge);
  Outcome outcome{
      Placement(shape, test.out_channels, dense).collect(decode(y.values(), step.y_type).data()),
      attention.values()};
  if (step.of_y.empty()) return outcome;

  const Placement of_y(shape, test.out_channels, step.of_y_layout);
  std::array<std::byte*, kInputs> places{};
  const auto bytes_of = [&](size_t i) {
    return inputs_of(test)[i]->size() * (i == 0 ? size_of(step.x_type) : 4);
  };
  for (size_t i = 0; i < kInputs; ++i) {
    if (((step.wanted >> i) & 1) != 0) places[i] = copy(Bytes(bytes_of(i), std::byte{0xFF}));
  }
  const auto floats = [&](size_t i) { return reinterpret_cast<float*>(places[i]); };
  const extattn_gradients gradients{place(step.of_y, of_y, step.y_type),
                                    of_y.strides.data(),
                                    places[0],
                                    floats(1),
                                    floats(2),
                                    floats(3),
                                    floats(4)};
  call.attention = nullptr;
  call.gradients = &gradients;
  run_guarded(op, call, edge);
  for (size_t i = 0; i < kInputs; ++i) {
    if (places[i] == nullptr) continue;
    outcome.gradients[i] =
        decode({places[i], places[i] + bytes_of(i)}, i == 0 ? step.x_type : EXTATTN_FLOAT32);
  }
  if (places[0] != nullptr)
    outcome.gradients[0] =
        Placement(shape, shape.channels, dense).collect(outcome.gradients[0].data());
  return outcome;
}

// Calls visit on each term of the loss, which is y times its gradient, by the float64 reference.
template <typename Visit>
void for_each_term(const AttentionCase& test, const Floats& of_y, const Visit& visit) {
  for (size_t sample = 0; sample < test.shape.batch; ++sample) {
    const Matrix gradient = test.sample_of(of_y, sample);
    if (gradient.rows == 0) continue;
    const Matrix y = test.expected(sample);
    for (size_t i = 0; i < y.values.size(); ++i) visit(y.values[i] * gradient.values[i]);
  }
}

double loss_of(const AttentionCase& test, const Floats& of_y) {
  double loss = 0;
  for_each_term(test, of_y, [&](double term) { loss += term; });
  return loss;
}

class Training : public AttentionTest {
 protected:
  void draw_layouts(AttentionCase& test) {
    test.layout = static_cast<Layout>(between(0, 4));
    test.y_channels_first = test.shape.heads == 0 && coin();
    if (coin()) test.layout = test.y_channels_first ? Layout::channels_first : Layout::tokens_first;
  }

  AttentionCase random_form(const AttentionShape& shape, size_t heads) {
    AttentionCase test =
        random_case({shape.batch, shape.tokens, shape.channels * heads, shape.slots, 0});
    draw_heads_and_norm(test, heads);
    test.weights = between(0, 3) == 0 ? Weights::per_sample : Weights::per_call;
    draw_memory(test, coin());
    draw_layouts(test);
    if (coin()) draw_mask(test);
    for (size_t i = 0, limits = between(0, 2); limits == 0 && i < shape.batch; ++i)
      test.active_slots.push_back(static_cast<std::int64_t>(between(1, shape.slots)));
    return test;
  }

  AttentionCase random_form() {
    const bool is_short = between(0, 3) == 0;
    return random_form({is_short ? between(1, 40) : between(1, 3),
                        is_short ? between(1, 8) : up_to(230), up_to(80), up_to(70), 0},
                       between(1, 3));
  }

  // A masked token's gradient is NaN, as its x is.
  Step random_step(const AttentionCase& test) {
    Step step{normal(test.shape.batch * test.shape.tokens * test.out_channels)};
    for (size_t i = 0; !test.mask.empty() && i < step.of_y.size(); ++i) {
      if (test.mask[i / test.out_channels] == 0) step.of_y[i] = kNaN;
    }
    step.of_y_layout = static_cast<Layout>(between(0, 4));
    return step;
  }

  // Each gradient must predict the loss's change in a random direction. A prediction misses by
  // about the length of the gradient's error times the step, and by five times that once in two
  // million.
  void expect_true_gradients(AttentionCase test, const Step& step, Edge edge) {
    SCOPED_TRACE(::testing::Message() << test);
    constexpr float nudge = 1e-5F;
    const Outcome got = take_step(test, step, with_threads(1), edge);
    double squared_terms = 0;
    for_each_term(test, step.of_y, [&](double term) { squared_terms += term * term; });
    for (size_t i = 0; i < kInputs; ++i) {
      Floats& values = *inputs_of(test)[i];
      const Floats before = values;
      Floats lower = values;
      double predicted = 0;
      double squared_length = 0;
      for (size_t k = 0; k < values.size(); ++k) {
        const double gradient = got.gradients[i][k];
        if (std::isnan(values[k])) {
          ASSERT_EQ(gradient, 0) << "at masked " << k;
          continue;
        }
        const float change = coin() ? nudge : -nudge;
        values[k] += change;
        lower[k] -= change;
        predicted += gradient * (double{values[k]} - lower[k]);
        squared_length += gradient * gradient;
      }
      const double higher = loss_of(test, step.of_y);
      values = lower;
      // Where the true gradient is zero, errors are measured against the loss's terms.
      const double length = std::sqrt(std::max(squared_length, squared_terms / 100));
      EXPECT_NEAR(predicted, higher - loss_of(test, step.of_y),
                  5 * kTolerances[test.precision] * length * 2 * nudge)
          << "input " << i;
      values = before;
    }
  }
};

TEST_P(Training, GivesTrueGradientsOnRandomForms) {
  for (int trial = 0; trial < trials(60); ++trial) {
    AttentionCase test = random_form();
    test.precision = trial % 3 == 2 && !is_gpu() ? EXTATTN_BF16 : EXTATTN_F32;
    expect_true_gradients(test, random_step(test), kEdges[trial % 2]);
  }
}

TEST_P(Training, GivesTrueGradientsWithTheSameBitsForAnyThreads) {
  for (const AttentionShape& shape :
       {AttentionShape{1, 1100, 70, 40}, {2, 520, 33, 64}, {9, 130, 48, 33}, {300, 3, 64, 32}}) {
    const AttentionCase test = random_form(shape, 1);
    Step step = random_step(test);
    if (!runs_slowly()) expect_true_gradients(test, step, Edge::end);
    step.dropout = 0.25F;
    const Outcome alone = take_step(test, step, with_threads(1));
    for (const int threads : {2, 3, 16})
      EXPECT_TRUE(take_step(test, step, with_threads(threads)) == alone) << test;
  }
}

TEST_P(Training, GivesEachGradientWithoutTheOthers) {
  for (int trial = 0; trial < trials(30); ++trial) {
    const AttentionCase test = random_form();
    Step step = random_step(test);
    Outcome want = take_step(test, step, with_threads(1));
    step.wanted = static_cast<unsigned>(between(0, 31));
    for (size_t i = 0; i < kInputs; ++i) {
      if (((step.wanted >> i) & 1) == 0) want.gradients[i].clear();
    }
    EXPECT_TRUE(take_step(test, step, with_threads(1)) == want)
        << test << ", wanted " << step.wanted;
  }
}

TEST_P(Training, SixteenBitArraysGiveWhatFloatsRoundTo) {
  for (int trial = 0; trial < trials(60); ++trial) {
    const bool is_hybrid = trial % 4 == 3;
    AttentionCase test = is_hybrid ? random_hybrid(trial % 8 == 3 ? 0 : up_to(40)) : random_form();
    Step step = is_hybrid ? Step{} : random_step(test);
    if (trial % 4 == 2) {
      step = {};
      draw_slot_limits(test);
    }
    const extattn_type x_type = kTypes[between(0, 2)];
    const extattn_type y_type = kTypes[between(0, 2)];
    test.x = rounded(test.x, x_type);
    step.of_y = rounded(step.of_y, y_type);
    Outcome want = take_step(test, step, with_threads(1));
    want.y = rounded(want.y, y_type);
    want.gradients[0] = rounded(want.gradients[0], x_type);
    step.x_type = x_type;
    step.y_type = y_type;
    EXPECT_TRUE(take_step(test, step, with_threads(2), kEdges[trial / 4 % 2]) == want)
        << test << ", types " << x_type << y_type;
  }
}

TEST_P(Training, DropoutKeepsItsShareOfTheWeightsAndReadsThoseOut) {
  for (const AttentionShape& shape : {AttentionShape{2, 150, 40, 33}, {80, 5, 20, 24}}) {
    AttentionCase test = random_form(shape, 2);
    test.wants_attention = true;
    test.weights = Weights::per_call;
    draw_memory(test);
    const Floats whole = take_step(test, {}, with_threads(1)).attention;
    const Outcome got = take_step(test, {.dropout = 0.25F, .seed = 7}, with_threads(1));
    double weights = 0;
    double kept = 0;
    for (size_t i = 0; i < whole.size(); ++i) {
      weights += whole[i] != 0 ? 1 : 0;
      kept += got.attention[i] != 0 ? 1 : 0;
      if (got.attention[i] != 0) {
        ASSERT_NEAR(got.attention[i] * 0.75 / whole[i], 1, 1e-6);
      }
    }
    EXPECT_NEAR(kept / weights, 0.75, 4 * std::sqrt(0.25 * 0.75 / weights));
    for (size_t sample = 0; sample < shape.batch; ++sample) {
      const Matrix attention = test.sample_of(got.attention, sample);
      if (attention.rows == 0) continue;
      EXPECT_LT(error(test.sample_of(got.y, sample), read_out(attention, test.memory)), kTolerance);
    }
    EXPECT_NE(
        take_step(test, {.dropout = 0.25F, .seed = 7 + (1ULL << 32)}, with_threads(1)).attention,
        got.attention);
  }
}

// A GPU cuts such a batch into two launches.
TEST_P(Training, AHugeBatchWithDropoutGivesWhatACpuDoes) {
  if (!is_gpu()) GTEST_SKIP() << "a CPU takes any batch whole";
  for (const Weights weights : {Weights::per_call, Weights::per_sample}) {
    AttentionCase test = random_case({66'000, 2, 3, 2, 0});
    test.weights = weights;
    draw_memory(test, true);
    test.layout = Layout::reversed;
    Step step = random_step(test);
    step.dropout = 0.25F;
    const Outcome got = take_step(test, step, with_threads(1));
    const Outcome want = take_step(test, step, {.threads = 1});
    for (size_t i = 0; i < kInputs; ++i) {
      const auto as_matrix = [](const Floats& values) { return Matrix(values, values.size()); };
      EXPECT_LT(error(as_matrix(got.gradients[i]), as_matrix(want.gradients[i])), kTolerance) << i;
    }
  }
}

TEST_P(Training, AHybridSplitsXAlone) {
  for (int trial = 0; trial < trials(20); ++trial) {
    AttentionCase test = random_hybrid(up_to(8));
    const AttentionShape& shape = test.shape;
    test.mask.clear();
    test.x = normal(test.x.size());
    const Edge edge = kEdges[trial % 2];
    const Guarded<float> low(test.x.size(), edge);
    const Guarded<float> high(test.x.size(), edge);
    Copies copy(edge);
    extattn_call call{.batch = shape.batch,
                      .tokens = shape.tokens,
                      .x = copy(test.x),
                      .y = low.data(),
                      .high_pass = high.data()};
    const Operator op = test.create(with_threads(2));
    run_guarded(op, call, edge);
    for (size_t sample = 0; sample < shape.batch; ++sample) {
      const Matrix x = test.sample_of(test.x, sample);
      const Matrix want = low_pass(x, test.over, test.grid_width);
      EXPECT_LT(error(test.sample_of(low.values(), sample), want), kTolerance) << test;
      EXPECT_LT(error(test.sample_of(high.values(), sample), add(x, want, -1)), kTolerance) << test;
    }
    call.channels_first = 1;
    EXPECT_EQ(extattn_run(op.get(), &call), EXTATTN_INVALID_ARGUMENT);
    EXPECT_THAT(extattn_last_error(), HasSubstr("with high_pass"));
  }
}

TEST_P(Training, AnEmptyBatchHasGradientsOfZero) {
  AttentionCase test = random_case({1, 1, 20, 9, 0});
  test.weights = Weights::per_call;
  const Operator op = test.create(with_threads(1));
  Copies copy(Edge::end);
  const extattn_weights weights = copy.weights_of(test);
  for (const size_t batch : {0, 3}) {
    const Guarded<float> of_mk(test.memory.mk.size(), Edge::end);
    const extattn_gradients gradients{.mk = of_mk.data()};
    run_guarded(op,
                {.batch = batch, .tokens = 3 - batch, .weights = &weights, .gradients = &gradients},
                Edge::end);
    EXPECT_EQ(of_mk.values(), Floats(of_mk.size(), 0.0F));
  }
}

TEST_P(Training, ABadCallIsNamed) {
  AttentionCase test = random_case({1, 30, 20, 9, 0});
  test.weights = Weights::per_call;
  Copies copy(Edge::end);
  const extattn_weights weights = copy.weights_of(test);
  const extattn_gradients gradients{.y = copy(test.x), .x = copy(test.x)};
  const extattn_call good{.batch = 1,
                          .tokens = 30,
                          .x = test.x.data(),
                          .weights = &weights,
                          .column_logsumexp = copy(Floats(9)),
                          .gradients = &gradients};
  const auto expect_refused = [&](const char* reason, const auto& spoil) {
    extattn_call call = good;
    spoil(call);
    Workspace workspace;
    EXPECT_NE(test.create(with_threads(1)).run(call, workspace), EXTATTN_OK) << reason;
    EXPECT_THAT(extattn_last_error(), HasSubstr(reason));
  };
  expect_refused("column_logsumexp", [](extattn_call& call) { call.column_logsumexp = nullptr; });
  for (const float dropout : {-0.1F, 1.0F, kNaN})
    expect_refused("dropout must be", [&](extattn_call& call) { call.dropout = dropout; });
  const extattn_gradients in_place{.y = gradients.x, .x = gradients.x};
  expect_refused("must not overlap", [&](extattn_call& call) { call.gradients = &in_place; });
  const extattn_typed typed{};
  expect_refused("must be NULL", [&](extattn_call& call) { call.typed = &typed; });
  extattn_weights gated = weights;
  gated.gate_weight = test.x.data();
  expect_refused("used_slots as active_slots", [&](extattn_call& call) { call.weights = &gated; });
  if (is_gpu()) return;
  test.precision = EXTATTN_INT8;
  expect_refused("f32 or bf16", [](extattn_call&) {});
}

EXTATTN_ON_EACH_TARGET(Training);

}  // namespace
}  // namespace extattn::testing
