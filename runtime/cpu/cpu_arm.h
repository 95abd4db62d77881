// Which targets this ARM CPU can run.
#pragma once

#include <cstddef>

#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

namespace extattn::runtime::cpu {

inline bool runs_neon() { return true; }

inline bool runs_neon_sdot() {
#ifdef __APPLE__
  static const bool has_it = [] {
    int answer = 0;
    std::size_t size = sizeof(answer);
    sysctlbyname("hw.optional.arm.FEAT_DotProd", &answer, &size, nullptr, 0);
    return answer != 0;
  }();
  return has_it;
#else
  constexpr unsigned long dot_product = 1UL << 20;  // HWCAP_ASIMDDP
  return (getauxval(AT_HWCAP) & dot_product) != 0;
#endif
}

}  // namespace extattn::runtime::cpu
