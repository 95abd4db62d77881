#include "runtime/threads/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>

#include <bit>
#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

// An application's pool. It gives each task a thread, last first, and records the most it was
// given.
void on_new_threads(void* context, void (*task)(void*, size_t), void* argument, size_t count) {
  size_t& most = *static_cast<size_t*>(context);
  most = std::max(most, count);
  std::vector<std::jthread> threads;
  for (size_t i = count; i-- > 0;) threads.emplace_back(task, argument, i);
}

bool same_bits(const Results& a, const Results& b) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  return std::ranges::equal(a.y, b.y, {}, bits, bits);
}

std::set<pid_t> running_threads() {
  std::set<pid_t> ids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task"))
    ids.insert(std::stoi(entry.path().filename()));
  return ids;
}

// Holds threads in a signal handler, as if the system gave them no core.
class Frozen {
 public:
  explicit Frozen(const std::set<pid_t>& threads) {
    is_on = true;
    std::signal(SIGUSR1, [](int) {
      for (++held; is_on;) usleep(100);
      --held;
    });
    for (const pid_t thread : threads) tgkill(getpid(), thread, SIGUSR1);
    while (held < threads.size()) usleep(100);
  }
  Frozen(const Frozen&) = delete;
  Frozen& operator=(const Frozen&) = delete;
  ~Frozen() {
    for (is_on = false; held > 0;) usleep(100);
  }

 private:
  static inline std::atomic<bool> is_on;
  static inline std::atomic<size_t> held;
};

class Threads : public AttentionTest {
 protected:
  // Uses an operator, forks, and has the child call prepare() and use it again.
  void expect_right_in_a_child(void (*prepare)()) {
    const AttentionCase test = random_case(kSharedShapes.front());
    const Operator op = test.create(with_threads(2));
    const Results want = test.run(op);
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      prepare();
      _exit(same_bits(test.run(op), want) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
};
EXTATTN_ON_EACH_CPU_TARGET(Threads);

TEST_P(Threads, AnyCountGivesTheSameBits) {
  for (const AttentionShape& shape : kSharedShapes) {
    SCOPED_TRACE(::testing::Message() << shape);
    const AttentionCase test = random_case(shape);
    expect_matches_reference(test);
    const Results alone = test.run(test.create(with_threads(1)));
    EXPECT_TRUE(same_bits(test.run(test.create(with_threads(0))), alone));
    for (const int threads : {2, 3, 5, 16}) {
      size_t most = 0;
      const Operator op = test.create({threads, target_name(), {on_new_threads, &most}});
      EXPECT_TRUE(same_bits(test.run(op), alone)) << threads;
      EXPECT_GE(most, 2U);
      EXPECT_LE(most, static_cast<size_t>(threads));
    }
  }
}

TEST_P(Threads, SeveralMayRunOneOperatorAtOnce) {
  const AttentionCase test = random_case({1, 150, 64, 32, 2});
  const Operator op = test.create(with_threads(2));
  const Results want = test.run(op);
  std::array<std::jthread, 4> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int call = 0; call < 50; ++call) EXPECT_TRUE(same_bits(test.run(op), want));
    });
  }
}

TEST_P(Threads, NoneStartsUnderAnAffinityMaskOfOneCpu) {
  const std::jthread confined([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    const AttentionCase test = random_case(kSharedShapes.front());
    const Results want = test.run(test.create(with_threads(1)));
    const auto before = running_threads().size();
    for (const int threads : {0, 8}) {
      const Operator op = test.create(with_threads(threads));
      EXPECT_TRUE(same_bits(test.run(op), want));
      EXPECT_LE(running_threads().size(), before);
    }
  });
}

TEST_P(Threads, ACallerNeverWaitsForAWorkerThatHasNotBegun) {
  if (runtime::available_cpus() == 1) GTEST_SKIP() << "there is only one CPU";
  const AttentionCase test = random_case(kSharedShapes.front());
  const Results want = test.run(test.create(with_threads(2)));  // an emulator starts its threads
  const std::set<pid_t> before = running_threads();
  const Operator op = test.create(with_threads(2));
  EXPECT_TRUE(same_bits(test.run(op), want));
  std::set<pid_t> workers = running_threads();
  std::erase_if(workers, [&](pid_t id) { return before.contains(id); });
  ASSERT_EQ(workers.size(), 1U);

  // Until it sleeps, a worker may hold the lock of Eigen's queue for an instant.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const Frozen frozen(workers);
  alarm(60);
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(same_bits(test.run(op), want));
  alarm(0);
}

TEST(Pool, RunsEachPartOnceAndSomeOnItsWorkers) {
  if (runtime::available_cpus() == 1) GTEST_SKIP() << "there is only one CPU";
  runtime::Threads threads;
  ASSERT_EQ(threads.init(0), EXTATTN_OK);
  const size_t parts = threads.team().size();
  const std::thread::id caller = std::this_thread::get_id();
  for (const size_t multiply_adds : {size_t{2'000'000}, SIZE_MAX}) {
    std::atomic<bool> was_helped = false;
    std::vector<int> runs(parts);
    int rounds = 0;
    for (; rounds < 2000 || (!was_helped && rounds < 200'000); ++rounds) {
      threads.team()
          .for_work(multiply_adds)
          .parallel_for(parts, 1, [&](size_t, runtime::Range some) {
            for (size_t part = some.begin; part < some.end; ++part) ++runs[part];
            if (std::this_thread::get_id() != caller) was_helped = true;
            if (!was_helped) std::this_thread::sleep_for(std::chrono::microseconds(20));
          });
    }
    EXPECT_EQ(runs, std::vector(parts, rounds));
    EXPECT_TRUE(was_helped);
  }
}

TEST_P(Threads, AForkedChildCanGoOnUsingAnOperator) {
  expect_right_in_a_child([] {});
}

TEST_P(Threads, ACallGoesOnAloneIfNoThreadCanStart) {
  expect_right_in_a_child([] {
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, size_t{1} << 50);
    if (pthread_setattr_default_np(&impossible) != 0) _exit(2);
  });
}

}  // namespace
}  // namespace extattn::testing
