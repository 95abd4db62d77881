// The locks of the vector units, with QuRT's two functions replaced by ones that can fail.
#include <gmock/gmock.h>

#include <atomic>
#include <climits>

#include "tests/support/attention_case.h"

namespace {

std::atomic<int> locks_left = INT_MAX;  // before one fails, after which they work again
thread_local int held = 0;

}  // namespace

extern "C" int qurt_hvx_lock(int /*mode*/) {
  EXPECT_EQ(held, 0) << "QuRT's locks do not nest";
  if (locks_left-- == 0) return -7;
  ++held;
  return 0;
}

extern "C" int qurt_hvx_unlock() {
  EXPECT_EQ(held--, 1);
  return 0;
}

namespace extattn::testing {
namespace {

class HvxLock : public AttentionTest {
 protected:
  ~HvxLock() override { locks_left = INT_MAX; }

  static void expect_lock_error(extattn_status status) {
    EXPECT_EQ(status, EXTATTN_DEVICE_ERROR);
    EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr("qurt_hvx_lock gave -7"));
    EXPECT_EQ(held, 0);
  }
};
EXTATTN_ON_EACH_TARGET(HvxLock);

TEST_P(HvxLock, AFailureWhileWeightsArePackedMakesNoOperator) {
  locks_left = 0;
  expect_lock_error(random_case({1, 1, 8, 8, 0}).create({}).status());
}

TEST_P(HvxLock, AFailureAtAnyPointOfACallIsAnErrorAndTheNextCallWorks) {
  for (const AttentionShape& shape :
       {AttentionShape{2, 70, 16, 16, 0}, {1, 20, 16, 0, 1}, {1, 70, 16, 16, 1}}) {
    AttentionCase test = random_case(shape);
    if (shape.slots > 0) test.gate_weight = normal(shape.channels);
    const Operator op = test.create(with_threads(1));
    Floats y(test.x.size());
    Workspace workspace;
    const auto run = [&] {
      return op.run({shape.batch, shape.tokens, test.x.data(), y.data()}, workspace);
    };

    locks_left = INT_MAX;
    ASSERT_EQ(run(), EXTATTN_OK);
    const Floats first = y;
    const int locks = INT_MAX - locks_left;
    ASSERT_GT(locks, 0);
    for (int failing = 0; failing < locks; ++failing) {
      locks_left = failing;
      expect_lock_error(run());
    }
    EXPECT_EQ(run(), EXTATTN_OK);
    EXPECT_EQ(y, first);
  }
}

}  // namespace
}  // namespace extattn::testing
