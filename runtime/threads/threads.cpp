#include "runtime/threads/threads.h"

#include <algorithm>

#ifdef __linux__
#include "runtime/threads/cpu_quota.h"
#endif

namespace extattn::runtime {

size_t available_cpus(const Affinity& affinity) {
#ifdef __linux__
  static const size_t quota = CpuQuota().cpus();
  return std::min(affinity.cpus(), quota);
#else
  return affinity.cpus();
#endif
}

Status Threads::init(int threads, const extattn_thread_pool& own_pool) {
  if (threads < 0 || threads > kMaxThreads) {
    return fail(EXTATTN_INVALID_ARGUMENT, "threads must be from 0 to %d, not %d", kMaxThreads,
                threads);
  }
  const Affinity affinity;
  const size_t cpus = available_cpus(affinity);
  const size_t asked = threads == 0 ? cpus : static_cast<size_t>(threads);
  if (own_pool.parallel_for != nullptr) {
    team_ = {own_pool, asked};
    return EXTATTN_OK;
  }
  // More workers than CPUs would only take turns.
  const size_t size = std::min(asked, cpus);
  return size > 1 ? join_shared_pool(size, affinity) : EXTATTN_OK;
}

}  // namespace extattn::runtime
