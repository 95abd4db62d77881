#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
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
  expect_failure(Operator(kEa, {.target = "z80"}).status(), "baseline, not \"z80\"");
  expect_failure(extattn_create_ea(&kEa, nullptr, nullptr), "op is NULL");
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
  EXPECT_TRUE(extattn_target_runs_here("baseline"));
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
