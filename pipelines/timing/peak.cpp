#include "pipelines/timing/peak.h"

#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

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

// Multiply-adds on registers alone. `step` does one in each lane, on `group` pairs of numbers, in
// the caller's `Vector`. Returns how many operations it did.
#define EXTATTN_SPIN(group, step)                                                       \
  constexpr int lanes = sizeof(Vector) / sizeof(float);                                 \
  /* Values that pass through here are hidden from the optimiser. */                    \
  volatile float opaque = 0.5F;                                                         \
  const Vector factor = Vector{} + opaque;                                              \
  std::array<Vector, kChains> chains;                                                   \
  _Pragma("GCC unroll kChains") for (Vector& chain : chains) chain = Vector{} + opaque; \
  for (int i = 0; i < kSteps; ++i) {                                                    \
    _Pragma("GCC unroll kChains") for (Vector& chain : chains) chain = (step);          \
  }                                                                                     \
  Vector sum{};                                                                         \
  _Pragma("GCC unroll kChains") for (const Vector& chain : chains) sum += chain;        \
  for (int lane = 0; lane < lanes; ++lane) opaque = sum[lane];                          \
  return 2.0 * (group) * lanes * kChains * kSteps

struct Probe {
  std::string_view products;
  double (*spin)();
};

// A macro, since a template's intrinsics would not be compiled for its caller's instruction set.
// NOLINTBEGIN(portability-simd-intrinsics, *-cstyle-cast, *-casting)
double spin_baseline() {
  using Vector = Floats4;
  EXTATTN_SPIN(1, (chain * factor) + factor);
}

#ifdef __aarch64__
[[gnu::target("arch=armv8.2-a+dotprod")]] double spin_sdot() {
  using Vector = Floats4;
  EXTATTN_SPIN(4, (Floats4)vdotq_s32((int32x4_t)chain, (int8x16_t)factor, (int8x16_t)factor));
}

constexpr std::array kProbes{Probe{"neon", spin_baseline}, Probe{"neon_sdot", spin_sdot}};
#else
[[gnu::target("avx512f")]] double spin_avx512() {
  using Vector = Floats16;
  EXTATTN_SPIN(1, (chain * factor) + factor);
}
[[gnu::target("avx2,fma")]] double spin_avx2() {
  using Vector = Floats8;
  EXTATTN_SPIN(1, (chain * factor) + factor);
}

[[gnu::target("avx512f,avx512bf16")]] double spin_avx512_bf16() {
  using Vector = Floats16;
  EXTATTN_SPIN(2, _mm512_dpbf16_ps(chain, (__m512bh)factor, (__m512bh)factor));
}

[[gnu::target("avx512f,avx512vnni")]] double spin_avx512_vnni() {
  using Vector = Floats16;
  EXTATTN_SPIN(4, (Floats16)_mm512_dpbusd_epi32((__m512i)chain, (__m512i)factor, (__m512i)factor));
}

// The additions that follow in a kernel have units of their own.
[[gnu::target("avx2")]] double spin_avx2_int16() {
  using Vector = Floats8;
  EXTATTN_SPIN(2, (Floats8)_mm256_madd_epi16((__m256i)chain, (__m256i)factor));
}

constexpr std::array kProbes{
    Probe{"avx512", spin_avx512},           Probe{"avx512_bf16", spin_avx512_bf16},
    Probe{"avx512_vnni", spin_avx512_vnni}, Probe{"avx2", spin_avx2},
    Probe{"avx2_int8", spin_avx2_int16},    Probe{"avx2_paired_int16", spin_avx2_int16},
    Probe{"baseline", spin_baseline}};
#endif
// NOLINTEND(portability-simd-intrinsics, *-cstyle-cast, *-casting)

}  // namespace

double measure_peak_gflops(const runtime::Cpu& cpu) {
  const std::string_view name = runtime::choose_products(*cpu.target, cpu.precision).name;
  const auto* probe = std::ranges::find(kProbes, name, &Probe::products);
  if (probe == kProbes.end()) throw Error("no peak is known for " + std::string(name));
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
