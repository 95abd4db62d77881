// The workers that share one call.
#pragma once

#include <extattn/extattn.h>

#include <algorithm>
#include <atomic>

#include "runtime/common/sizes.h"

namespace extattn::runtime {

struct Range {
  size_t begin;
  size_t end;

  [[nodiscard]] size_t size() const { return end - begin; }

  // Calls visit(Range) on each run of at most `step`.
  template <typename Visit>
  void in_steps(size_t step, const Visit& visit) const {
    for (size_t at = begin; at < end; at += step) visit(Range{at, std::min(at + step, end)});
  }
};

class Team {
 public:
  using ParallelFor = decltype(extattn_thread_pool::parallel_for);

  // The calling thread alone.
  Team() = default;
  // Work too brief to repay waking a thread goes to `for_brief_work`, if that is not null.
  Team(const extattn_thread_pool& pool, size_t size, ParallelFor for_brief_work = nullptr)
      : pool_(pool), for_brief_work_(for_brief_work), size_(size) {}

  [[nodiscard]] size_t size() const { return size_; }

  [[nodiscard]] Team at_most(size_t workers) const {
    Team fewer = *this;
    fewer.size_ = std::clamp<size_t>(workers, 1, size_);
    return fewer;
  }

  // As many workers as this much arithmetic repays.
  [[nodiscard]] Team for_work(size_t multiply_adds) const {
    Team enough = at_most(multiply_adds / kLeastMultiplyAdds);
    enough.is_brief_ = for_brief_work_ != nullptr && multiply_adds < kMostBriefMultiplyAdds;
    return enough;
  }

  // Cuts 0..count at multiples of `grain` into near-equal parts, and calls task(worker, Range) on
  // each. Equal arguments give a worker the same part again, which is then still in its cache.
  template <typename Task>
  void parallel_for(size_t count, size_t grain, const Task& task) const {
    const size_t workers = std::min(size_, divide_up(count, grain));
    if (workers == 0) return;
    if (workers == 1) {
      task(size_t{0}, Range{0, count});
      return;
    }
    const auto cut = [&](size_t worker) {
      const size_t even = (count / workers * worker) + (count % workers * worker / workers);
      return worker == workers ? count : (even + (grain / 2)) / grain * grain;
    };
    auto work = [&](size_t worker) {
      const Range part{cut(worker), std::min(cut(worker + 1), count)};
      if (part.begin < part.end) task(worker, part);
    };
    (is_brief_ ? for_brief_work_ : pool_.parallel_for)(
        pool_.context,
        [](void* argument, size_t worker) { (*static_cast<decltype(work)*>(argument))(worker); },
        &work, workers);
  }

  // Hands out 0..count one at a time, for tasks of unequal size.
  template <typename Task>
  void parallel_for_uneven(size_t count, const Task& task) const {
    std::atomic<size_t> next = 0;
    parallel_for(std::min(count, size_), 1, [&](size_t worker, Range) {
      for (size_t i = next++; i < count; i = next++) task(worker, Range{i, i + 1});
    });
  }

 private:
  // About 6 microseconds on an AVX-512 core. Less does not pay for handing the work over.
  static constexpr size_t kLeastMultiplyAdds = 800'000;

  // About 75 microseconds. Waking a thread costs the caller 10, and it arrives 30 or more later.
  static constexpr size_t kMostBriefMultiplyAdds = 10'000'000;

  extattn_thread_pool pool_{};
  ParallelFor for_brief_work_ = nullptr;
  size_t size_ = 1;
  bool is_brief_ = false;
};

}  // namespace extattn::runtime
