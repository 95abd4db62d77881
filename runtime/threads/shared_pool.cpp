// The library's own pool, where it is built with one. Only this file is compiled with exceptions,
// since Eigen and std::thread report by them.
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <new>
#include <utility>

#include "runtime/threads/threads.h"
#include "runtime/threads/workers.h"

namespace extattn::runtime {

// One set of workers for all the operators that ask for the same number of threads on the same
// CPUs.
class SharedPool {
 public:
  static SharedPool* acquire(size_t threads, const Affinity& affinity) {
    static const int forks_are_watched =
        pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, forget_threads);
    if (forks_are_watched != 0) return nullptr;

    const std::scoped_lock lock(mutex);
    SharedPool* pool = first;
    while (pool != nullptr && (pool->threads_ != threads || pool->affinity_ != affinity))
      pool = pool->next_;
    if (pool == nullptr) {
      pool = new (std::nothrow) SharedPool(threads, affinity, first);
      if (pool == nullptr) return nullptr;
      first = pool;
    }
    ++pool->users_;
    return pool;
  }

  void release() {
    const std::scoped_lock lock(mutex);
    if (--users_ > 0) return;
    SharedPool** link = &first;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
    delete workers_;
    delete this;
  }

  template <bool IsBrief>
  static void parallel_for(void* context, Workers::Task task, void* argument, size_t count) {
    auto& self = *static_cast<SharedPool*>(context);
    // Running the tasks on the caller beats queueing behind another call.
    const bool ours = !self.busy_.test_and_set(std::memory_order_acquire);
    if (ours && !std::exchange(self.started_, true)) self.workers_ = self.start();
    if (ours && self.workers_ != nullptr) {
      self.workers_->parallel_for(task, argument, count, IsBrief);
    } else {
      for (size_t i = 0; i < count; ++i) task(argument, i);
    }
    if (ours) self.busy_.clear(std::memory_order_release);
  }

 private:
  SharedPool(size_t threads, const Affinity& affinity, SharedPool* next)
      : threads_(threads), affinity_(affinity), next_(next) {}

  [[nodiscard]] Workers* start() const {
    try {
      return new Workers(threads_ - 1, affinity_);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  // A forked child has none of the workers' threads, so it can neither use nor join them.
  static void forget_threads() {
    for (SharedPool* pool = first; pool != nullptr; pool = pool->next_) {
      pool->workers_ = nullptr;
      pool->started_ = false;
      pool->busy_.clear();
    }
    mutex.unlock();
  }

  static inline std::mutex mutex;
  static inline SharedPool* first = nullptr;

  size_t threads_;
  Affinity affinity_;
  SharedPool* next_;
  size_t users_ = 0;
  std::atomic_flag busy_;
  bool started_ = false;  // by the first call that is worth sharing
  Workers* workers_ = nullptr;
};

Threads::~Threads() {
  if (shared_ != nullptr) shared_->release();
}

Status Threads::join_shared_pool(size_t size, const Affinity& affinity) {
  shared_ = SharedPool::acquire(size, affinity);
  if (shared_ == nullptr) return fail(EXTATTN_OUT_OF_MEMORY, "cannot allocate a thread pool");
  team_ = {{SharedPool::parallel_for<false>, shared_}, size, SharedPool::parallel_for<true>};
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
