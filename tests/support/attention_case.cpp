#include "tests/support/attention_case.h"

#include <list>

namespace extattn::testing {

std::ostream& operator<<(std::ostream& stream, const AttentionShape& shape) {
  return stream << "B " << shape.batch << ", N " << shape.tokens << ", D " << shape.channels
                << ", S " << shape.slots << ", heads " << shape.heads;
}

Operator AttentionCase::create(const extattn_options& options, Edge edge) const {
  std::list<Guarded<float>> copies;
  const auto guard = [&](const Floats& values) {
    return values.empty() ? nullptr : copies.emplace_back(values, edge).data();
  };
  const extattn_ea_config ea{shape.channels, shape.slots, guard(mk), guard(mv)};
  const extattn_sa_config sa{shape.channels, shape.heads,     guard(qkv),
                             guard(out),     guard(qkv_bias), guard(out_bias)};
  if (shape.heads == 0) return Operator(ea, options);
  if (shape.slots == 0) return Operator(sa, options);
  return Operator(extattn_hybrid_config{ea, sa}, options);
}

Floats AttentionCase::run(const Operator& op, Edge edge) const {
  const Guarded<float> input(x, edge);
  const Guarded<float> output(x.size(), edge);
  extattn_call call{shape.batch, shape.tokens, input.data(), output.data()};
  EXPECT_EQ(extattn_workspace_size(op.get(), &call, &call.workspace_bytes), EXTATTN_OK);
  const Guarded<std::byte> workspace(call.workspace_bytes, edge);
  call.workspace = workspace.data();
  EXPECT_EQ(extattn_run(op.get(), &call), EXTATTN_OK) << extattn_last_error();
  return output.values();
}

Matrix AttentionCase::sample_of(const Floats& batch, size_t sample) const {
  const size_t size = shape.tokens * shape.channels;
  return {std::span(batch).subspan(sample * size, size), shape.channels};
}

Matrix AttentionCase::expected(size_t sample) const {
  const auto self_attention = [&](const Matrix& tokens) {
    return linear(attend(linear(tokens, qkv, qkv_bias), shape.heads), out, out_bias);
  };
  const Matrix tokens = sample_of(x, sample);
  if (shape.heads == 0) return external_attention(tokens, mk, mv);
  if (shape.slots == 0) return self_attention(tokens);
  const Matrix low = low_pass(tokens);
  return add(external_attention(low, mk, mv), self_attention(add(tokens, low, -1)));
}

AttentionCase AttentionTest::random_case(const AttentionShape& shape) {
  const size_t channels = shape.channels;
  AttentionCase test{shape, normal(shape.batch * shape.tokens * channels)};
  if (shape.slots > 0) {
    test.mk = normal(shape.slots * channels, channels);
    test.mv = normal(channels * shape.slots);
  }
  if (shape.heads > 0) {
    test.qkv = normal(3 * channels * channels, channels);
    test.out = normal(channels * channels, channels);
    // As training does. Otherwise a fault in the hybrid's EA would be too small to see.
    for (float& value : test.mv) value *= static_cast<float>(shape.tokens);
  }
  return test;
}

void AttentionTest::expect_matches_reference(const AttentionCase& test) {
  SCOPED_TRACE(::testing::Message() << test.shape);
  const auto run_against = [&](Edge edge) {
    return test.run(test.create(with_threads(1), edge), edge);
  };
  const Floats y = run_against(Edge::start);
  for (size_t sample = 0; sample < test.shape.batch; ++sample) {
    EXPECT_LE(error(test.sample_of(y, sample), test.expected(sample)), kTolerance);
  }
  EXPECT_TRUE(run_against(Edge::end) == y);
}

}  // namespace extattn::testing
