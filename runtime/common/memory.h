// The two kinds of memory: what an operator owns, and what a call borrows.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "runtime/common/error.h"
#include "runtime/common/sizes.h"

namespace extattn::runtime {

#ifdef __hexagon__
inline constexpr size_t kCacheLine = 128;  // also the size of a vector
#else
inline constexpr size_t kCacheLine = 64;
#endif

constexpr size_t whole_lines(size_t bytes) {
  return saturating_add(bytes, (kCacheLine - (bytes % kCacheLine)) % kCacheLine);
}

// Rows an odd number of cache lines apart use all the cache's sets when read down a column.
constexpr size_t spread_stride(size_t floats) {
  constexpr size_t line = kCacheLine / sizeof(float);
  return (divide_up(floats, line) | 1U) * line;
}

template <typename T, typename... Arguments>
[[nodiscard]] Status make_new(std::unique_ptr<T>& made, Arguments&&... arguments) {
  made.reset(new (std::nothrow) T(std::forward<Arguments>(arguments)...));
  return made ? EXTATTN_OK : fail(EXTATTN_OUT_OF_MEMORY, "cannot allocate an operator");
}

// An array that starts on a cache line.
template <typename T>
class Owned {
 public:
  // Holds a copy of `values`, or zeros if that is null.
  [[nodiscard]] Status assign(size_t count, const T* values = nullptr) {
    const size_t bytes = saturating_multiply(count, sizeof(T));
    const size_t whole = whole_lines(bytes);
    data_.reset(whole <= PTRDIFF_MAX ? static_cast<T*>(std::aligned_alloc(kCacheLine, whole))
                                     : nullptr);
    if (!data_) return fail(EXTATTN_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
    if (values != nullptr) {
      std::memcpy(data(), values, bytes);
    } else {
      std::memset(data(), 0, bytes);
    }
    return EXTATTN_OK;
  }

  [[nodiscard]] T* data() { return data_.get(); }
  [[nodiscard]] const T* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(T* data) const { std::free(data); }
  };
  std::unique_ptr<T, Free> data_;
};

// A matrix, or any run of equal blocks, whose rows are `stride` elements apart.
template <typename T>
struct Rows {
  T* data = nullptr;
  size_t stride = 0;

  // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): only a measuring Arena gives null rows.
  T* operator[](size_t row) const { return data + (row * stride); }
  [[nodiscard]] Rows from(size_t row, size_t column = 0) const {
    return {(*this)[row] + column, stride};
  }
  operator Rows<const T>() const { return {data, stride}; }
};

// Hands out a workspace in whole cache lines. One without memory only measures, so the code that
// lays a workspace out is also the code that sizes it.
class Arena {
 public:
  Arena() = default;
  explicit Arena(void* memory) : memory_(static_cast<std::byte*>(memory)) {
    memory_ += -reinterpret_cast<std::uintptr_t>(memory) % kCacheLine;
  }

  // Dense rows.
  template <typename T = float>
  Rows<T> take(size_t rows, size_t width) {
    T* const data = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    const size_t bytes = saturating_multiply(saturating_multiply(rows, width), sizeof(T));
    used_ = saturating_add(used_, whole_lines(bytes));
    return {data, width};
  }

  // A block for each worker. They lie far enough apart that one core's prefetcher, running past the
  // end of its block, takes no lines from the next core.
  template <typename T = float>
  Rows<T> take_for_each(size_t workers, size_t count) {
    const size_t gap = workers > 1 ? 8192 : 0;
    const size_t bytes = saturating_add(saturating_multiply(count, sizeof(T)), gap);
    return take<T>(workers, whole_lines(bytes) / sizeof(T));
  }

  // The size of a workspace, at any alignment, that holds all that was taken, and a word more for
  // the kernels that load two at a time.
  [[nodiscard]] size_t bytes() const { return saturating_add(used_, kCacheLine + sizeof(float)); }

 private:
  std::byte* memory_ = nullptr;
  size_t used_ = 0;
};

// Calls lay_out(Arena&) twice: to measure, then with memory of that size.
template <typename Memory, typename LayOut>
[[nodiscard]] Status allocate_for(Memory& memory, const LayOut& lay_out) {
  Arena measured;
  lay_out(measured);
  EXTATTN_TRY(memory.assign(measured.bytes()));
  Arena arena(memory.data());
  lay_out(arena);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
