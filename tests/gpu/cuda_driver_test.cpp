// The target "cuda" against a mock of NVIDIA's driver.
#include <gmock/gmock.h>

#include <extattn/extattn.hpp>
#include <vector>

#include "tests/gpu/mock_cuda.h"

namespace extattn::testing {
namespace {

using ::testing::HasSubstr;

class CudaDriver : public ::testing::Test {
 protected:
  static constexpr size_t kChannels = 8;

  void TearDown() override { EXPECT_EQ(mock_cuda::counts().misuses, 0); }

  [[nodiscard]] Operator create(size_t slots = 4, extattn_options options = {}) const {
    options.target = "cuda";
    return Operator(extattn_ea_config{kChannels, slots, weights_.data(), weights_.data()}, options);
  }

  static extattn_status run_from_host(const Operator& op) {
    const std::vector<float> x(kChannels);
    std::vector<float> y(kChannels);
    Workspace workspace;
    return op.run({1, 1, x.data(), y.data()}, workspace);
  }

  static extattn_status run_on_device(const Operator& op, extattn_call call,
                                      size_t channels = kChannels) {
    const size_t bytes = call.batch * call.tokens * channels * sizeof(float);
    call.x = static_cast<float*>(mock_cuda::allocate(bytes));
    call.y = static_cast<float*>(mock_cuda::allocate(bytes));
    call.on_device = 1;
    const extattn_status status = extattn_workspace_size(op.get(), &call, &call.workspace_bytes);
    if (status != EXTATTN_OK) return status;
    call.workspace = mock_cuda::allocate(call.workspace_bytes);
    return extattn_run(op.get(), &call);
  }

 private:
  std::vector<float> weights_ = std::vector<float>(kChannels * 1025);
};

TEST_F(CudaDriver, AnOperatorMadeAfterAResetLoadsItsKernelsAgain) {
  for (int round = 0; round < 3; ++round) {
    const size_t before = mock_cuda::counts().launches;
    EXPECT_EQ(run_from_host(create()), EXTATTN_OK) << extattn_last_error();
    EXPECT_GT(mock_cuda::counts().launches, before);
    mock_cuda::reset();
  }
}

TEST_F(CudaDriver, AnOperatorWhoseWeightsAResetFreedFailsAndFreesNothing) {
  for (const bool addresses_are_taken : {false, true}) {
    mock_cuda::reset();
    mock_cuda::Counts before{};
    {
      const Operator op = create();
      ASSERT_EQ(run_from_host(op), EXTATTN_OK);
      mock_cuda::reset();
      for (int i = 0; addresses_are_taken && i < 100; ++i) mock_cuda::allocate(512);
      const size_t launches = mock_cuda::counts().launches;
      EXPECT_EQ(run_from_host(op), EXTATTN_DEVICE_ERROR);
      EXPECT_THAT(extattn_last_error(), HasSubstr("the GPU was reset"));
      EXPECT_EQ(run_on_device(op, {1, 1}), EXTATTN_DEVICE_ERROR);
      EXPECT_EQ(mock_cuda::counts().launches, launches);

      EXPECT_EQ(run_from_host(create()), EXTATTN_OK);
      EXPECT_EQ(run_from_host(op), EXTATTN_DEVICE_ERROR);
      before = mock_cuda::counts();
    }
    EXPECT_EQ(mock_cuda::counts().allocations, before.allocations);
  }
}

TEST_F(CudaDriver, AnOperatorThatKeepsNoWeightsWorksThroughAReset) {
  const Operator op = create(4, {.weights_per_call = 1});
  for (int round = 0; round < 2; ++round) {
    const auto* const memory = static_cast<float*>(mock_cuda::allocate(4096));
    const extattn_weights weights{memory, memory};
    EXPECT_EQ(run_on_device(op, {.batch = 1, .tokens = 1, .weights = &weights}), EXTATTN_OK)
        << extattn_last_error();
    mock_cuda::reset();
  }
}

TEST_F(CudaDriver, DestroyingAnOperatorFreesItsWeights) {
  ASSERT_EQ(create().status(), EXTATTN_OK);
  const size_t before = mock_cuda::counts().allocations;
  EXPECT_EQ(run_from_host(create()), EXTATTN_OK);
  EXPECT_EQ(mock_cuda::counts().allocations, before);
}

TEST_F(CudaDriver, WhatTheKernelsCannotServeIsUnsupportedAtOnce) {
  EXPECT_EQ(create(4, {.device = mock_cuda::kTuring}).status(), EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(), HasSubstr("Mock 1 has 7.5"));
  EXPECT_EQ(create(4, {.device = mock_cuda::kWithoutCompiler}).status(), EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(), HasSubstr("compile a kernel"));
  EXPECT_EQ(create(4, {.precision = EXTATTN_BF16}).status(), EXTATTN_UNSUPPORTED);
  EXPECT_EQ(create(1025).status(), EXTATTN_UNSUPPORTED);
}

// The tile is chosen by an estimate of its shared memory, and the driver holds it to the real size.
TEST_F(CudaDriver, EveryNumberOfSlotsThatIsAcceptedLaunches) {
  for (size_t slots = 1; slots <= 1024; ++slots) {
    const Operator op = create(slots);
    for (const size_t tokens : {1, 200, 3000, 100'000}) {
      for (const int channels_first : {0, 1}) {
        ASSERT_EQ(
            run_on_device(op, {.batch = 4, .tokens = tokens, .channels_first = channels_first}),
            EXTATTN_OK)
            << slots << " slots, " << tokens << " tokens: " << extattn_last_error();
      }
    }
  }
}

TEST_F(CudaDriver, SelfAttentionsWorkspaceIsLinearInTheTokens) {
  for (const size_t heads : {1, 2, 8}) {
    const extattn_sa_config sa{64, heads};
    const extattn_options options{.target = "cuda", .weights_per_call = 1};
    const Operator alone(sa, options);
    const Operator hybrid(extattn_hybrid_config{{64, 16}, sa}, options);
    for (const Operator* op : {&alone, &hybrid}) {
      const auto bytes_for = [&](size_t tokens) {
        const extattn_weights weights{};
        const extattn_call call{.batch = 1, .tokens = tokens, .weights = &weights, .on_device = 1};
        size_t bytes = 0;
        EXPECT_EQ(extattn_workspace_size(op->get(), &call, &bytes), EXTATTN_OK);
        return bytes;
      };
      for (size_t tokens = 512; tokens <= 100'000; tokens *= 2)
        EXPECT_LE(bytes_for(2 * tokens), 2 * bytes_for(tokens)) << tokens << " tokens";
    }
  }
}

}  // namespace
}  // namespace extattn::testing
