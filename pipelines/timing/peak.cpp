#include "pipelines/timing/peak.h"

#include <algorithm>
#include <array>
#include <string>

#include "pipelines/error.h"
#include "pipelines/timing/stopwatch.h"

namespace extattn::timing {
namespace {

// Enough independent chains to hide the latency of the units, and few enough for 16 registers.
constexpr int kChains = 14;
constexpr int kSteps = 100'000;

// Multiply-adds on registers alone. Returns how many operations it did.
template <int Lanes>
[[gnu::always_inline]] inline double spin() {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  Vector factor = Vector{} + 0.5F;
  Vector chains[kChains];  // NOLINT(modernize-avoid-c-arrays): a template drops the attribute.
#pragma GCC unroll kChains
  for (Vector& chain : chains) chain = factor;
  asm("" : "+x"(factor));
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kChains
    for (Vector& chain : chains) {
      chain = (chain * factor) + factor;
      asm volatile("" : "+x"(chain));
    }
  }
  return 2.0 * Lanes * kChains * kSteps;
}

[[gnu::target("avx512f")]] double spin_avx512() { return spin<16>(); }
[[gnu::target("avx2,fma")]] double spin_avx2() { return spin<8>(); }
double spin_baseline() { return spin<4>(); }

struct Probe {
  std::string_view target;
  double (*spin)();
};

constexpr std::array kProbes{Probe{"avx512", spin_avx512}, Probe{"avx2", spin_avx2},
                             Probe{"baseline", spin_baseline}};

}  // namespace

double measure_peak_gflops(std::string_view target) {
  const auto* probe = std::ranges::find(kProbes, target, &Probe::target);
  if (probe == kProbes.end()) throw Error("no peak is known for target " + std::string(target));
  // The best of several, since a disturbance can only make a limit look lower than it is.
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Stopwatch stopwatch;
    const double operations = probe->spin();
    best = std::max(best, operations / stopwatch.seconds());
  }
  return best / 1e9;
}

}  // namespace extattn::timing
