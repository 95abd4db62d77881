// Turns the thread options into a Team.
#pragma once

#include "runtime/common/error.h"
#include "runtime/threads/affinity.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

inline constexpr int kMaxThreads = 1024;

// Those of the affinity, or the container's quota if that is fewer.
size_t available_cpus(const Affinity& affinity = {});

class SharedPool;

// Keeps the library's pool alive, unless the application brought its own or one thread will do.
class Threads {
 public:
  Threads() = default;
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();  // NOLINT(performance-trivially-destructible): it is only in a build with no pool.

  [[nodiscard]] Status init(int threads, const extattn_thread_pool& own_pool = {});
  [[nodiscard]] const Team& team() const { return team_; }

 private:
  [[nodiscard]] Status join_shared_pool(size_t size, const Affinity& affinity);

  SharedPool* shared_ = nullptr;
  Team team_;
};

}  // namespace extattn::runtime
