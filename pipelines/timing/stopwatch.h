#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace extattn::timing {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Timing {
  double median_ms;
  double min_ms;
  double p90_ms;
  std::size_t runs;
};

// Times each call of `run` for about `seconds`, after one that warms it up.
template <typename Run>
Timing time_calls(const Run& run, double seconds) {
  constexpr std::size_t least_runs = 5;
  run();
  std::vector<double> ms;
  for (const Stopwatch all; ms.size() < least_runs || all.seconds() < seconds;) {
    const Stopwatch one;
    run();
    ms.push_back(one.seconds() * 1e3);
  }
  std::ranges::sort(ms);
  return {ms[ms.size() / 2], ms.front(), ms[ms.size() * 9 / 10], ms.size()};
}

}  // namespace extattn::timing
