// The host's OpenMP threads as a pool. They spin after each of PyTorch's operations, so a second
// pool would get little of their cores.
#pragma once

#include <extattn/extattn.h>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace extattn::python {

class OpenMpPool {
 public:
  // `parallel` is the address of GOMP_parallel, or 0 for the library's own pool.
  OpenMpPool(uintptr_t parallel, int threads)
      : parallel_(std::bit_cast<Parallel>(parallel)), threads_(static_cast<unsigned>(threads)) {}
  OpenMpPool(const OpenMpPool&) = delete;
  OpenMpPool& operator=(const OpenMpPool&) = delete;

  extattn_thread_pool pool() { return {parallel_ != nullptr ? parallel_for : nullptr, this}; }

 private:
  using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  using Task = void (*)(void*, size_t);

  struct Loop {
    Task task;
    void* argument;
    size_t count;
    std::atomic<size_t> next = 0;
  };

  static void parallel_for(void* context, Task task, void* argument, size_t count) {
    const auto body = [](void* data) {
      Loop& loop = *static_cast<Loop*>(data);
      for (size_t i = loop.next++; i < loop.count; i = loop.next++) loop.task(loop.argument, i);
    };
    Loop loop{task, argument, count};
    const auto& self = *static_cast<const OpenMpPool*>(context);
    // Always the host's number, since OpenMP ends the threads that a smaller team leaves out.
    self.parallel_(body, &loop, self.threads_, 0);
  }

  Parallel parallel_;
  unsigned threads_;
};

}  // namespace extattn::python
