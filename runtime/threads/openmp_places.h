// Under OMP_PROC_BIND, loading OpenMP binds the main thread to one CPU, and every thread that it
// starts inherits that. Only OpenMP still knows which CPUs the process was given.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>

namespace extattn::runtime {

// The first that the process loaded, which is the one that bound it. Python's packages load theirs
// privately and under changed names, so a plain dlsym would miss it.
inline void* open_loaded_openmp() {
  const char* found = nullptr;
  const auto look = [](dl_phdr_info* library, size_t, void* result) {
    const char* const path = library->dlpi_name != nullptr ? library->dlpi_name : "";
    for (const char* name : {"/libgomp", "/libomp", "/libiomp"}) {
      const char* const at = std::strstr(path, name);
      if (at == nullptr || std::strchr(at + 1, '/') != nullptr) continue;
      *static_cast<const char**>(result) = path;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(look, static_cast<void*>(&found));
  return found != nullptr ? dlopen(found, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

inline void widen_to_places(void* openmp, cpu_set_t& cpus) {
  const auto places = reinterpret_cast<int (*)()>(dlsym(openmp, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(openmp, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(openmp, "omp_get_place_proc_ids"));
  if (places == nullptr || size_of == nullptr || list == nullptr) return;
  cpu_set_t all{};
  bool is_bound = false;
  for (int place = 0; place < places() && size_of(place) <= CPU_SETSIZE; ++place) {
    std::array<int, CPU_SETSIZE> ids{};
    list(place, ids.data());
    cpu_set_t one{};
    for (const int id : std::span(ids).first(size_of(place))) CPU_SET(id, &one);
    is_bound = is_bound || CPU_EQUAL(&one, &cpus);
    CPU_OR(&all, &all, &one);
  }
  if (is_bound) cpus = all;
}

// Leaves the CPUs as they are unless they are one of OpenMP's places.
inline void widen_to_openmp_places(cpu_set_t& cpus) {
  constexpr std::array kBinding{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never changes the environment.
  if (std::ranges::none_of(kBinding, [](const char* name) { return std::getenv(name) != nullptr; }))
    return;
  if (void* const openmp = open_loaded_openmp()) {
    widen_to_places(openmp, cpus);
    dlclose(openmp);
  }
}

}  // namespace extattn::runtime
