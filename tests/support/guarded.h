#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

#include "runtime/common/sizes.h"

namespace extattn::testing {

// An array can touch only one guard page at a time, so tests run once against each.
enum class Edge : std::uint8_t { start, end };
inline constexpr std::array kEdges{Edge::start, Edge::end};

// An array between two pages that fault when touched. It starts as all ones, which is a NaN.
template <typename T>
class Guarded {
 public:
  Guarded(std::size_t count, Edge edge) : count_(count) {
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::size_t usable = runtime::round_up(count * sizeof(T), page);
    mapped_bytes_ = usable + (2 * page);
    mapped_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped_ == MAP_FAILED) throw std::bad_alloc();
    std::byte* const first = static_cast<std::byte*>(mapped_) + page;
    // qemu refuses an empty range.
    if (usable > 0 && mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    std::fill_n(first, usable, std::byte{0xFF});
    data_ = edge == Edge::start ? reinterpret_cast<T*>(first)
                                : reinterpret_cast<T*>(first + usable) - count;
  }

  Guarded(const std::vector<T>& values, Edge edge) : Guarded(values.size(), edge) {
    std::ranges::copy(values, data_);
  }

  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(mapped_, mapped_bytes_); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] std::vector<T> values() const { return {data_, data_ + count_}; }

 private:
  std::size_t count_;
  std::size_t mapped_bytes_;
  void* mapped_;
  T* data_;
};

}  // namespace extattn::testing
