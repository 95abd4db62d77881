#include "tests/support/attention_case.h"

#include "tests/support/case_arrays.h"

namespace extattn::testing {
namespace {

void expect_zeros_in_padding(const Floats& values, const std::vector<std::uint8_t>& mask) {
  for (size_t i = 0; i < values.size() && !mask.empty(); ++i) {
    if (mask[i / (values.size() / mask.size())] == 0) {
      ASSERT_EQ(values[i], 0.0F) << "at " << i;
    }
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const AttentionShape& shape) {
  return stream << "B " << shape.batch << ", N " << shape.tokens << ", D " << shape.channels
                << ", S " << shape.slots << ", heads " << shape.heads;
}

std::ostream& operator<<(std::ostream& stream, const AttentionCase& test) {
  const Memory& memory = test.memory;
  return stream << test.shape << ", Dout " << test.out_channels << ", norm " << memory.norm
                << ", EA heads " << memory.heads << " in mode " << memory.head_mode << ", over "
                << test.over << ", window " << test.window.value_or(SIZE_MAX) << ", masked "
                << !test.mask.empty() << ", active " << !test.active_slots.empty() << ", gated "
                << !test.gate_weight.empty() << ", weights " << static_cast<int>(test.weights)
                << ", layouts " << static_cast<int>(test.layout) << test.y_channels_first
                << ", precision " << test.precision << ", scaled " << memory.scale_by_tokens;
}

Operator AttentionCase::create(extattn_options options, Edge edge) const {
  Copies copies(edge);
  options.precision = precision;
  options.weights_per_call = weights != Weights::fixed ? 1 : 0;
  const extattn_weights given =
      weights == Weights::fixed ? copies.weights_of(*this) : extattn_weights{};
  const extattn_ea_config ea{shape.channels,   shape.slots,
                             given.mk,         given.mv,
                             memory.norm,      memory.heads,
                             memory.head_mode, out_channels,
                             &memory.eps,      given.key_bias,
                             given.value_bias, given.gate_weight,
                             given.gate_bias,  memory.scale_by_tokens ? 1 : 0};
  const extattn_sa_config sa{shape.channels,
                             shape.heads,
                             given.qkv,
                             given.out,
                             given.qkv_bias,
                             given.out_bias,
                             window ? &*window : nullptr};
  if (shape.heads == 0) return Operator(ea, options);
  if (shape.slots == 0) return Operator(sa, options);
  const size_t grid_height = grid_width > 0 ? shape.tokens / grid_width : 0;
  return Operator(extattn_hybrid_config{ea, sa, over, grid_height, grid_width}, options);
}

Results AttentionCase::run(const Operator& op, Edge edge) const {
  EXPECT_EQ(op.status(), EXTATTN_OK) << extattn_last_error();
  const Layout y_layout = y_channels_first ? Layout::channels_first : Layout::tokens_first;
  const Placement of_x(shape, shape.channels, layout);
  const Placement of_y(shape, out_channels, y_layout);
  const size_t rows = shape.batch * shape.tokens;
  Copies copy(edge);
  const extattn_weights given =
      weights != Weights::fixed ? copy.weights_of(*this) : extattn_weights{};
  const Guarded<float> output(rows * out_channels, edge);
  const Guarded<float> attention(wants_attention ? rows * memory.heads * shape.slots : 0, edge);
  const bool wants_slots = wants_attention || (shape.heads > 0 && !gate_weight.empty());
  const Guarded<std::int64_t> used_slots(wants_slots ? shape.batch : 0, edge);
  extattn_call call{.batch = shape.batch,
                    .tokens = shape.tokens,
                    .x = copy(of_x.spread(x)) + of_x.origin,
                    .y = output.data(),
                    .channels_first = y_channels_first ? 1 : 0,
                    .x_strides = layout != y_layout ? of_x.strides.data() : nullptr,
                    .mask = copy(mask),
                    .weights = weights != Weights::fixed ? &given : nullptr,
                    .active_slots = copy(active_slots),
                    .used_slots = wants_slots ? used_slots.data() : nullptr,
                    .attention = wants_attention ? attention.data() : nullptr};
  EXPECT_EQ(extattn_workspace_size(op.get(), &call, &call.workspace_bytes), EXTATTN_OK);
  const Guarded<std::byte> workspace(call.workspace_bytes, edge);
  call.workspace = workspace.data();
  EXPECT_EQ(extattn_run(op.get(), &call), EXTATTN_OK) << extattn_last_error();
  return {of_y.collect(output.data()), attention.values(), used_slots.values()};
}

Matrix AttentionCase::sample_of(const Floats& batch, size_t sample) const {
  const size_t width = batch.size() / (shape.batch * shape.tokens);
  Floats live;
  for (size_t row = sample * shape.tokens; row < (sample + 1) * shape.tokens; ++row) {
    if (mask.empty() || mask[row] != 0)
      live.insert(live.end(), &batch[row * width], &batch[row * width] + width);
  }
  return {live, width};
}

Memory AttentionCase::memory_of(size_t sample) const {
  if (weights != Weights::per_sample) return memory;
  const auto own = [&](const Floats& all) {
    const auto part =
        std::span(all).subspan(all.size() / shape.batch * sample, all.size() / shape.batch);
    return Floats(part.begin(), part.end());
  };
  return {memory.slots,      memory.heads,          memory.head_mode, memory.norm,
          memory.eps,        own(memory.mk),        own(memory.mv),   memory.key_bias,
          memory.value_bias, memory.scale_by_tokens};
}

Matrix AttentionCase::input_of_external(size_t sample) const {
  const Matrix tokens = sample_of(x, sample);
  return shape.heads > 0 ? low_pass(tokens, over, grid_width) : tokens;
}

size_t AttentionCase::expected_slots(size_t sample) const {
  if (!active_slots.empty()) return static_cast<size_t>(active_slots[sample]);
  if (gate_weight.empty()) return shape.slots;
  return gated_slots(input_of_external(sample), gate_weight, gate_bias.empty() ? 0 : gate_bias[0],
                     shape.slots);
}

Matrix AttentionCase::expected_attention(size_t sample) const {
  return attention_weights(input_of_external(sample), memory_of(sample), expected_slots(sample));
}

Matrix AttentionCase::expected(size_t sample) const {
  if (shape.heads == 0) return read_out(expected_attention(sample), memory_of(sample));
  const auto self_attention = [&](const Matrix& tokens) {
    return linear(attend(linear(tokens, qkv, qkv_bias), shape.heads, window.value_or(SIZE_MAX)),
                  out, out_bias);
  };
  const Matrix tokens = sample_of(x, sample);
  if (shape.slots == 0) return self_attention(tokens);
  return add(read_out(expected_attention(sample), memory),
             self_attention(add(tokens, input_of_external(sample), -1)));
}

AttentionCase AttentionTest::random_case(const AttentionShape& shape) {
  const size_t channels = shape.channels;
  AttentionCase test{.shape = shape,
                     .x = normal(shape.batch * shape.tokens * channels),
                     .memory = {shape.slots},
                     .out_channels = channels};
  if (shape.slots > 0) draw_memory(test);
  if (shape.heads > 0) {
    test.qkv = normal(3 * channels * channels, channels);
    test.out = normal(channels * channels, channels);
  }
  return test;
}

void AttentionTest::draw_memory(AttentionCase& test, bool with_biases) {
  Memory& memory = test.memory;
  const bool is_full = memory.head_mode == EXTATTN_HEADS_FULL;
  const size_t inputs = test.shape.channels / (is_full ? 1 : memory.heads);
  const size_t keys = memory.slots * (memory.head_mode == EXTATTN_HEADS_SHARED ? 1 : memory.heads);
  const size_t values = memory.head_mode == EXTATTN_HEADS_SHARED ? inputs : test.out_channels;
  const size_t pairs = test.weights == Weights::per_sample ? test.shape.batch : 1;
  memory.mk = normal(pairs * keys * inputs, inputs);
  memory.mv = normal(pairs * values * (is_full ? keys : memory.slots));
  // As training does. Otherwise a fault would be too small to see beside a bias or self-attention.
  const auto tokens = static_cast<float>(test.shape.tokens);
  const bool shrinks = memory.norm != EXTATTN_SOFTMAX_L1 && memory.norm != EXTATTN_SLOT_SOFTMAX;
  for (float& value : memory.mv)
    value *= (shrinks ? tokens : 1) / (memory.scale_by_tokens ? tokens : 1);
  memory.key_bias = normal(with_biases ? keys : 0);
  memory.value_bias = normal(with_biases ? values : 0);
}

void AttentionTest::draw_mask(AttentionCase& test) {
  const size_t tokens = test.shape.tokens;
  for (size_t sample = 0; sample < test.shape.batch; ++sample) {
    const size_t style = between(0, 5);
    const size_t begin = style == 1 ? between(0, tokens) : 0;
    const size_t end = style <= 1 ? between(begin, tokens) : tokens;
    for (size_t token = 0; token < tokens; ++token) {
      const bool is_live = begin <= token && token < end && style != 2 && (style < 4 || coin());
      test.mask.push_back(is_live ? static_cast<std::uint8_t>(between(1, 255)) : 0);
    }
  }
  for (size_t i = 0; i < test.x.size(); ++i) {
    if (test.mask[i / test.shape.channels] == 0) test.x[i] = kNaN;
  }
}

void AttentionTest::draw_heads_and_norm(AttentionCase& test, size_t heads) {
  test.memory.heads = heads;
  test.memory.head_mode = static_cast<extattn_head_mode>(between(0, 2));
  test.memory.norm = kNorms[between(0, kNorms.size() - 1)];
  test.memory.eps = std::array{1e-9, 0.0, 0.05}[between(0, 2)];
  test.memory.scale_by_tokens = between(0, 2) == 0;
}

void AttentionTest::draw_slot_limits(AttentionCase& test) {
  if (between(0, 3) == 0) {
    for (size_t sample = 0; sample < test.shape.batch; ++sample) {
      test.active_slots.push_back(static_cast<std::int64_t>(between(1, test.shape.slots)));
    }
  }
  if (between(0, 3) == 0) {
    test.gate_weight = normal(test.shape.channels);
    test.gate_bias = normal(between(0, 1));
  }
}

AttentionCase AttentionTest::random_hybrid(size_t slots, size_t least_depth) {
  const size_t heads = between(1, 3);
  const auto over = static_cast<extattn_low_pass>(slots > 0 ? between(0, 2) : 0);
  const size_t width = over == EXTATTN_OVER_GRID ? between(1, 14) : 0;
  const size_t tokens = width > 0 ? width * between(1, 14) : size_near_a_tile();
  AttentionCase test =
      random_case({between(1, 3), tokens, heads * std::max(up_to(40), least_depth), slots, heads});
  test.over = over;
  test.grid_width = width;
  if (coin()) test.window = coin() ? between(0, 3) : size_near_a_tile();
  if (coin()) test.weights = Weights::per_call;
  if (slots > 0 && coin()) {
    draw_heads_and_norm(test, heads);
    draw_memory(test, coin());
    draw_slot_limits(test);
  }
  if (coin()) test.layout = static_cast<Layout>(between(0, 4));
  if (width == 0 && coin()) draw_mask(test);
  return test;
}

AttentionCase AttentionTest::case_of_scores(size_t tokens, size_t slots, extattn_norm norm) {
  AttentionCase test = random_case({1, tokens, slots, slots, 0});
  test.memory.norm = norm;
  test.wants_attention = true;
  for (size_t i = 0; i < slots * slots; ++i) test.memory.mk[i] = i % (slots + 1) == 0 ? 1 : 0;
  return test;
}

void AttentionTest::expect_matches_reference(const AttentionCase& test,
                                             std::optional<double> tolerance) {
  tolerance = tolerance.value_or(kTolerances[test.precision]);
  SCOPED_TRACE(::testing::Message() << test);
  const auto run_against = [&](Edge edge) {
    return test.run(test.create(with_threads(1), edge), edge);
  };
  const Results got = run_against(Edge::start);
  for (size_t sample = 0; sample < test.shape.batch; ++sample) {
    EXPECT_LE(error(test.sample_of(got.y, sample), test.expected(sample)), *tolerance);
    if (got.used_slots.empty()) continue;
    EXPECT_EQ(got.used_slots[sample], test.expected_slots(sample));
    if (!test.wants_attention) continue;
    EXPECT_LE(error(test.sample_of(got.attention, sample), test.expected_attention(sample)),
              *tolerance);
  }
  expect_zeros_in_padding(got.y, test.mask);
  expect_zeros_in_padding(got.attention, test.mask);
  EXPECT_TRUE(run_against(Edge::end) == got);
}

}  // namespace extattn::testing
