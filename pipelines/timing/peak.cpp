#include "pipelines/timing/peak.h"

#include <algorithm>
#include <array>
#include <string>

#include "pipelines/error.h"
#include "pipelines/timing/stopwatch.h"

namespace extattn::timing {
namespace {

using Floats16 [[gnu::vector_size(64)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats4 [[gnu::vector_size(16)]] = float;

// Enough independent chains to hide the latency of the units, and few enough for 16 registers.
constexpr int kChains = 14;
constexpr int kSteps = 100'000;

// Multiply-adds on registers alone. Returns how many operations it did.
template <typename Vector>
[[gnu::always_inline]] inline double spin() {
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  // Values that pass through here are hidden from the optimiser, so it can skip nothing.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  std::array<Vector, kChains> chains;
#pragma GCC unroll kChains
  for (Vector& chain : chains) chain = Vector{} + opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kChains
    for (Vector& chain : chains) chain = (chain * factor) + factor;
  }
  Vector sum{};
#pragma GCC unroll kChains
  for (const Vector& chain : chains) sum += chain;
  for (int lane = 0; lane < lanes; ++lane) opaque = sum[lane];
  return 2.0 * lanes * kChains * kSteps;
}

[[gnu::target("avx512f")]] double spin_avx512() { return spin<Floats16>(); }
[[gnu::target("avx2,fma")]] double spin_avx2() { return spin<Floats8>(); }
double spin_baseline() { return spin<Floats4>(); }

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
