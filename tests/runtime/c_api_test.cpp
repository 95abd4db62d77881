#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <extattn/extattn.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace extattn {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

void expect_failure(extattn_status got, const std::string& message,
                    extattn_status want = EXTATTN_INVALID_ARGUMENT) {
  EXPECT_EQ(got, want) << message;
  EXPECT_THAT(extattn_last_error(), HasSubstr(message));
}

const std::vector<float> kWeights(48, 0.5F);
const float* const kAny = kWeights.data();
const extattn_ea_config kEa{4, 3, kAny, kAny};
const extattn_sa_config kSa{4, 2, kAny, kAny};

TEST(Create, NamesWhatIsWrong) {
  const auto status_of = [](const auto& config) { return Operator(config).status(); };
  expect_failure(status_of(extattn_ea_config{0, 3, kAny, kAny}), "channels must be at least 1");
  expect_failure(status_of(extattn_ea_config{4, 0, kAny, kAny}), "slots must be at least 1");
  expect_failure(status_of(extattn_ea_config{4, SIZE_MAX, kAny, kAny}), "slots must be at most",
                 EXTATTN_UNSUPPORTED);
  expect_failure(status_of(extattn_ea_config{4, 3, nullptr, kAny}), "mk is NULL");
  expect_failure(status_of(extattn_ea_config{4, 3, kAny, nullptr}), "mv is NULL");
  expect_failure(status_of(extattn_sa_config{4, 0, kAny, kAny}), "heads must be at least 1");
  expect_failure(status_of(extattn_sa_config{4, 3, kAny, kAny}),
                 "heads (3) must divide channels (4)");
  expect_failure(status_of(extattn_sa_config{4, 2, nullptr, kAny}), "qkv is NULL");
  expect_failure(status_of(extattn_sa_config{4, 2, kAny, nullptr}), "out is NULL");
  expect_failure(status_of(extattn_hybrid_config{{2, 3, kAny, kAny}, kSa}),
                 "ea.channels (2) must equal sa.channels (4)");
  expect_failure(Operator(kEa, {.threads = -1}).status(), "threads must be from 0 to 1024, not -1");
  expect_failure(Operator(kEa, {.target = "z80"}).status(), ", not \"z80\"");
  expect_failure(extattn_create_ea(&kEa, nullptr, nullptr), "op is NULL");
}

TEST(Create, NamesAWrongOption) {
  const auto with = [](auto config, auto field, auto value) {
    // As bits, since C++ has no cast to a value that its enum cannot hold.
    std::memcpy(static_cast<void*>(&(config.*field)), static_cast<void*>(&value), sizeof(value));
    return Operator(config).status();
  };
  using Ea = extattn_ea_config;
  const double negative = -1;
  const double infinite = HUGE_VAL;
  expect_failure(with(kEa, &Ea::norm, 5), "norm must be from 0 to 4, not 5");
  expect_failure(with(kEa, &Ea::head_mode, -1), "head_mode must be from 0 to 2, not -1");
  expect_failure(with(kEa, &Ea::eps, &negative), "eps must be finite and at least 0, not -1");
  expect_failure(with(kEa, &Ea::eps, &infinite), "not inf");
  expect_failure(with(kEa, &Ea::gate_bias, kAny), "gate_weight is NULL");
  expect_failure(with(kEa, &Ea::heads, SIZE_MAX), "heads times slots", EXTATTN_UNSUPPORTED);
  const Ea split{4, 3, kAny, kAny, EXTATTN_SOFTMAX, 2, EXTATTN_HEADS_SPLIT};
  expect_failure(with(split, &Ea::heads, size_t{3}), "heads (3) must divide channels (4)");
  expect_failure(with(split, &Ea::out_channels, size_t{2}), "equal channels (4), not 2");

  using Hybrid = extattn_hybrid_config;
  const Hybrid hybrid{kEa, kSa};
  expect_failure(with(hybrid, &Hybrid::over, 3), "over must be from 0 to 2, not 3");
  expect_failure(with(hybrid, &Hybrid::over, EXTATTN_OVER_GRID), "height must be at least 1");
  expect_failure(with(hybrid, &Hybrid::grid_width, size_t{2}), "the low-pass is not over a grid");
  Ea other = kEa;
  other.out_channels = 2;
  expect_failure(with(hybrid, &Hybrid::ea, other), "to equal channels (4), not 2");
}

TEST(Create, LeavesANullHandleOnFailure) {
  int other = 0;
  auto* op = reinterpret_cast<extattn_operator*>(&other);
  expect_failure(extattn_create_sa(nullptr, nullptr, &op), "config is NULL");
  EXPECT_EQ(op, nullptr);
  extattn_destroy(op);
}

TEST(Targets, EachIsRefusedUnlessItRunsHere) {
  for (std::size_t i = 0; const char* name = extattn_target_name(i); ++i) {
    EXPECT_EQ(Operator(kEa, {.target = name}).status(),
              extattn_target_runs_here(name) != 0 ? EXTATTN_OK : EXTATTN_UNSUPPORTED);
  }
  EXPECT_TRUE(extattn_target_runs_here("baseline") + extattn_target_runs_here("neon"));
  EXPECT_FALSE(extattn_target_runs_here("z80"));
  EXPECT_FALSE(extattn_target_runs_here(nullptr));
}

TEST(LastError, BelongsToTheThread) {
  expect_failure(extattn_run(nullptr, nullptr), "op is NULL");
  std::jthread([] {
    EXPECT_STREQ(extattn_last_error(), "");
    expect_failure(extattn_workspace_size(nullptr, nullptr, nullptr), "bytes is NULL");
  }).join();
  EXPECT_STREQ(extattn_last_error(), "op is NULL");
}

class Calls : public ::testing::Test {
 protected:
  static constexpr float kUntouched = -7;

  Calls() {
    EXPECT_EQ(extattn_workspace_size(op.get(), &good, &good.workspace_bytes), EXTATTN_OK);
    workspace.resize(good.workspace_bytes + 64);
    good.workspace = workspace.data();
  }

  template <typename Field, typename Value>
  extattn_status run_with(Field extattn_call::* field, Value value) {
    extattn_call call = good;
    call.*field = value;
    return extattn_run(op.get(), &call);
  }

  Operator op{kEa};
  std::vector<float> x = std::vector<float>(41, 1.0F);
  std::vector<float> y = std::vector<float>(40, kUntouched);
  std::vector<std::byte> workspace;
  extattn_call good{2, 5, x.data(), y.data()};
};

TEST_F(Calls, ABadOneIsNamedAndLeavesTheOutputAlone) {
  using Call = extattn_call;
  expect_failure(extattn_run(op.get(), nullptr), "call is NULL");
  expect_failure(run_with(&Call::x, nullptr), "x is NULL");
  expect_failure(run_with(&Call::y, nullptr), "y is NULL");
  expect_failure(
      run_with(&Call::x, reinterpret_cast<float*>(reinterpret_cast<char*>(x.data()) + 1)),
      "x is not aligned");
  expect_failure(run_with(&Call::x, y.data()), "y must not overlap x");
  expect_failure(run_with(&Call::x, &y.back()), "y must not overlap x");
  expect_failure(run_with(&Call::y, &x[39]), "y must not overlap x");
  expect_failure(run_with(&Call::y, reinterpret_cast<float*>(&workspace[16])),
                 "the workspace must not overlap y");
  expect_failure(run_with(&Call::workspace, nullptr), "bytes, not 0");
  expect_failure(run_with(&Call::workspace_bytes, good.workspace_bytes - 1),
                 "the workspace must hold " + std::to_string(good.workspace_bytes));
  expect_failure(run_with(&Call::tokens, SIZE_MAX), "tokens must be at most", EXTATTN_UNSUPPORTED);
  expect_failure(run_with(&Call::batch, SIZE_MAX / 4), "does not fit in memory",
                 EXTATTN_UNSUPPORTED);
  EXPECT_THAT(y, Each(kUntouched));
}

TEST_F(Calls, ABadOptionIsNamedAndLeavesTheOutputAlone) {
  using Call = extattn_call;
  for (const std::int64_t bad : {0, 4}) {
    const std::array<std::int64_t, 2> active{1, bad};
    expect_failure(run_with(&Call::active_slots, active.data()),
                   "active_slots[1] must be from 1 to 3, not " + std::to_string(bad));
  }
  expect_failure(run_with(&Call::attention, &x[39]), "attention must not overlap x");
  expect_failure(run_with(&Call::attention, y.data()), "attention must not overlap y");
  const std::array<std::ptrdiff_t, 3> far{PTRDIFF_MIN, 4, 1};
  expect_failure(run_with(&Call::x_strides, far.data()), "does not fit", EXTATTN_UNSUPPORTED);
  expect_failure(run_with(&Call::on_device, 1), "need the target \"cuda\"");
  const extattn_quantised quantised{};
  expect_failure(run_with(&Call::quantised, &quantised), "need the target \"hexagon\"",
                 EXTATTN_UNSUPPORTED);
  const extattn_weights weights{kAny, y.data()};
  expect_failure(run_with(&Call::weights, &weights), "was not made with weights_per_call");

  Workspace grown;
  Call call = good;
  const Operator per_call(kEa, {.weights_per_call = 1});
  expect_failure(per_call.run(call, grown), "weights is NULL");
  call.weights = &weights;
  expect_failure(per_call.run(call, grown), "y must not overlap mv");

  const Operator on_grid(extattn_hybrid_config{kEa, kSa, EXTATTN_OVER_GRID, 2, 3});
  expect_failure(on_grid.run(good, grown), "a grid of 2 x 3 needs 6 tokens, not 5");
  const std::array<std::uint8_t, 10> mask{};
  call = good;
  call.mask = mask.data();
  expect_failure(on_grid.run(call, grown), "a grid takes no mask");
  call.channels_first = 1;
  expect_failure(Operator(kSa).run(call, grown), "channels_first is for External Attention alone");
  const std::array<std::int64_t, 2> slots{1, 1};
  call = good;
  call.active_slots = slots.data();
  expect_failure(Operator(kSa).run(call, grown), "active_slots is not for self-attention");
  EXPECT_THAT(y, Each(kUntouched));
}

TEST_F(Calls, ReversedInputMustNotReachBackIntoTheOutput) {
  std::vector<float> both(80);
  const std::array<std::ptrdiff_t, 3> reversed{-20, -4, 1};
  good.x_strides = reversed.data();
  good.y = both.data();
  Workspace grown;
  good.x = &both[75];
  expect_failure(op.run(good, grown), "y must not overlap x");
  good.x = &both[76];
  EXPECT_EQ(op.run(good, grown), EXTATTN_OK);
}

TEST_F(Calls, AnEmptyOneNeedsNoMemory) {
  for (const extattn_call& call : {extattn_call{0, 5}, extattn_call{2, 0}}) {
    std::size_t bytes = 1;
    EXPECT_EQ(extattn_workspace_size(op.get(), &call, &bytes), EXTATTN_OK);
    EXPECT_EQ(bytes, 0U);
    EXPECT_EQ(extattn_run(op.get(), &call), EXTATTN_OK);
  }
}

// Equal tokens each get a fifth of three slots that hold 0.5.
const auto kAllRight = Each(::testing::FloatNear(0.3F, 1e-6F));

TEST_F(Calls, TheWorkspaceMayHaveAnyAlignment) {
  for (std::size_t offset = 0; offset < 64; ++offset) {
    y.assign(y.size(), kUntouched);
    EXPECT_EQ(run_with(&extattn_call::workspace, &workspace[offset]), EXTATTN_OK);
    EXPECT_THAT(y, kAllRight);
  }
}

TEST_F(Calls, AWorkspaceServesFewerTokensToo) {
  std::size_t before = 0;
  for (std::size_t tokens = 1; tokens <= 300; ++tokens) {
    const extattn_call call{50, tokens};
    std::size_t bytes = 0;
    ASSERT_EQ(extattn_workspace_size(op.get(), &call, &bytes), EXTATTN_OK);
    EXPECT_GE(bytes, before) << tokens;
    before = bytes;
  }
}

TEST_F(Calls, TheWrapperGrowsItsWorkspaceAndCanBeMoved) {
  const Operator moved = std::move(op);
  Workspace grown;
  EXPECT_EQ(moved.run({1, 1, x.data(), y.data()}, grown), EXTATTN_OK);
  EXPECT_EQ(moved.run({2, 5, x.data(), y.data()}, grown), EXTATTN_OK);
  EXPECT_EQ(grown.size(), good.workspace_bytes);
  EXPECT_THAT(y, kAllRight);
  EXPECT_EQ(Operator(extattn_ea_config{}).run(good, grown), EXTATTN_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace extattn
