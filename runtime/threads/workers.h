// A parallel_for on Eigen's thread pool, in which the caller never waits for a worker to begin.
//
// Each part is offered to one worker. The caller does its own, then takes back every part that is
// still on offer, so a worker that is asleep or has no core costs nothing but its help.
#pragma once

#include <Eigen/Core>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <exception>
#include <future>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/common/memory.h"
#include "runtime/threads/affinity.h"

// Eigen's pool crashes if an allocation fails while it is built, so it gets memory that was set
// aside before.
namespace Eigen::internal {
inline thread_local extattn::runtime::Arena reserved;
inline void* take_reserved(std::size_t bytes, std::size_t alignment) {
  std::size_t room = bytes + alignment;
  void* memory = reserved.take<std::byte>(1, room).data;
  return std::align(alignment, bytes, memory, room);
}
inline void leave_reserved(void* /*memory*/) {}
}  // namespace Eigen::internal
// NOLINTBEGIN(readability-identifier-naming): Eigen's names.
#define handmade_aligned_malloc take_reserved
#define handmade_aligned_free leave_reserved
// NOLINTEND(readability-identifier-naming)
#include <unsupported/Eigen/CXX11/ThreadPool>
#undef handmade_aligned_malloc
#undef handmade_aligned_free

namespace extattn::runtime {

// In a library that was loaded at run time, glibc allocates a thread's own variables when they are
// first used, and aborts if it cannot. So a new thread uses this library's and the C++ library's at
// once, if there is room for them.
inline bool allocate_thread_locals() {
  constexpr size_t kRoom = size_t{1} << 16;
  void* volatile room = std::malloc(kRoom);
  if (room == nullptr) return false;
  std::free(room);
  Eigen::internal::reserved = {};
  const volatile int thrown = std::uncaught_exceptions();
  return thrown == 0;
}

// Eigen's pool cannot do with fewer threads than it asks for, and a container's limit may refuse
// some. So they start first, and wait to be given its loop.
struct StartedThreads : Eigen::StlThreadEnvironment {
  class EnvThread {
   public:
    explicit EnvThread(const Affinity& affinity)
        : thread_([this, affinity, given = loop_.get_future()] mutable {
            affinity.adopt();
            state_ = allocate_thread_locals() ? State::ready : State::failed;
            state_.notify_one();
            if (!can_work()) return;
            if (const auto loop = given.get()) loop();
          }) {
      state_.wait(State::starting);
    }
    EnvThread(const EnvThread&) = delete;
    EnvThread& operator=(const EnvThread&) = delete;
    ~EnvThread() {
      if (!has_loop_) run({});
      thread_.join();
    }

    [[nodiscard]] bool can_work() const { return state_ == State::ready; }

    void run(std::function<void()> loop) {
      loop_.set_value(std::move(loop));
      has_loop_ = true;
    }

   private:
    enum class State : std::uint8_t { starting, ready, failed };

    std::promise<std::function<void()>> loop_;
    bool has_loop_ = false;
    std::atomic<State> state_ = State::starting;
    std::thread thread_;
  };

  // NOLINTNEXTLINE(readability-identifier-naming): Eigen's name.
  [[nodiscard]] EnvThread* CreateThread(std::function<void()> loop) const {
    EnvThread* const thread = waiting->back().release();
    waiting->pop_back();
    thread->run(std::move(loop));
    return thread;
  }

  std::vector<std::unique_ptr<EnvThread>>* waiting;
};

// For one caller at a time.
class Workers {
 public:
  using Task = void (*)(void*, size_t);

  // As many as the system allows. It throws if memory runs out.
  Workers(size_t count, const Affinity& affinity)
      : offers_(count), reserved_(count * (kBytesForEach + (count * sizeof(unsigned)))) {
    Eigen::internal::reserved = Arena(reserved_.data());
    std::vector<std::unique_ptr<StartedThreads::EnvThread>> threads;
    try {
      while (threads.size() < count) {
        auto thread = std::make_unique<StartedThreads::EnvThread>(affinity);
        if (!thread->can_work()) break;
        threads.push_back(std::move(thread));
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others will do
    }
    offers_.resize(threads.size());
    if (!threads.empty()) pool_.emplace(threads.size(), false, StartedThreads{{}, &threads});
  }

  // Brief work wakes nobody, unless it is part of a run that has gone on for a while.
  void parallel_for(Task task, void* argument, size_t count, bool is_brief) {
    const auto now = Clock::now();
    if (now - last_end_ > kPatience) run_start_ = now;
    const bool wakes = !is_brief || now - run_start_ > kLeastRun;
    task_ = task;
    argument_ = argument;
    const size_t offered = std::min(count - 1, offers_.size());
    for (size_t part = 0; part < offered; ++part) {
      offers_[part].state = kOpen;
      if (wakes && pool_ && !offers_[part].is_watched.exchange(true))
        pool_->Schedule([this, part] { watch(part); });
    }
    task(argument, 0);
    for (size_t part = offered + 1; part < count; ++part) task(argument, part);
    for (size_t part = 0; part < offered; ++part) take(part);
    for (size_t part = 0; part < offered; ++part) wait_for(offers_[part]);
    last_end_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Waking a thread takes about as long as a small call, and the next pass or call is seldom
  // further off than this.
  static constexpr std::chrono::microseconds kPatience{200};
  static constexpr std::chrono::microseconds kLeastRun{75};

  // A queue of 1024 tasks, with room to spare. Eigen also lists each count's coprimes.
  static constexpr size_t kBytesForEach = 1024 * (sizeof(Eigen::StlThreadEnvironment::Task) + 32);

  static constexpr int kClosed = 0;
  static constexpr int kOpen = 1;
  static constexpr int kTaken = 2;

  // A part always goes to the same watcher, whose cache then still holds it.
  struct alignas(kCacheLine) Offer {
    std::atomic<int> state = kClosed;
    std::atomic<bool> is_watched = false;
  };

  bool take(size_t part) {
    std::atomic<int>& state = offers_[part].state;
    int open = kOpen;
    if (state != kOpen || !state.compare_exchange_strong(open, kTaken)) return false;
    task_(argument_, part + 1);
    state = kClosed;
    state.notify_one();
    return true;
  }

  // Yielding gives the core to any thread that has a use for it, such as another library's.
  void watch(size_t part) {
    for (auto last_busy = Clock::now();;) {
      if (take(part)) last_busy = Clock::now();
      if (Clock::now() - last_busy > kPatience) break;
      std::this_thread::yield();
    }
    offers_[part].is_watched = false;
  }

  // A worker that is this late has probably lost its core, and can have the caller's.
  static void wait_for(const Offer& offer) {
    const auto start = Clock::now();
    while (offer.state == kTaken) {
      if (Clock::now() - start > kPatience) offer.state.wait(kTaken);
    }
  }

  Clock::time_point run_start_;
  Clock::time_point last_end_;
  Task task_ = nullptr;
  void* argument_ = nullptr;
  std::deque<Offer> offers_;
  std::vector<std::byte> reserved_;
  std::optional<Eigen::ThreadPoolTempl<StartedThreads>> pool_;
};

}  // namespace extattn::runtime
