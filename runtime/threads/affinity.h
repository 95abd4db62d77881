// The CPUs that the library's threads may run on.
#pragma once

#include <algorithm>
#include <cstddef>

#ifdef __linux__
#include <sched.h>

#include "runtime/threads/openmp_places.h"
#else
#include <thread>
#endif

namespace extattn::runtime {

#ifdef __linux__
class Affinity {
 public:
  // The calling thread's. Where OpenMP has bound it to one place, that of all the places.
  Affinity() {
    if (sched_getaffinity(0, sizeof(cpus_), &cpus_) == 0) widen_to_openmp_places(cpus_);
  }

  [[nodiscard]] size_t cpus() const { return std::max(CPU_COUNT(&cpus_), 1); }
  void adopt() const { sched_setaffinity(0, sizeof(cpus_), &cpus_); }
  bool operator==(const Affinity& other) const { return CPU_EQUAL(&cpus_, &other.cpus_); }

 private:
  cpu_set_t cpus_{};
};
#else
struct Affinity {
  [[nodiscard]] size_t cpus() const { return std::max(std::thread::hardware_concurrency(), 1U); }
  void adopt() const {}
  bool operator==(const Affinity&) const = default;
};
#endif

}  // namespace extattn::runtime
