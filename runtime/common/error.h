#pragma once

#include <extattn/extattn.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace extattn::runtime {

using Status = extattn_status;

// Records the calling thread's last error, and returns `status`.
[[nodiscard, gnu::format(printf, 2, 3)]] Status fail(Status status, const char* format, ...);

[[nodiscard]] Status check_not_null(const char* name, const void* pointer);

// The most channels or slots. Kernels take extents and strides as 32-bit integers.
inline constexpr std::size_t kMaxWidth = std::size_t{1} << 24;

// Likewise.
inline constexpr std::size_t kMaxTokens = INT32_MAX;

// From 1 to kMaxWidth.
[[nodiscard]] Status check_width(const char* name, std::size_t width);

// C lets an enum hold any int, and C++ does not let us read such a value as the enum.
template <typename Enum>
[[nodiscard]] Status check_choice(const char* name, const Enum& choice, Enum last) {
  std::make_signed_t<Enum> number = 0;  // a byte on Hexagon
  std::memcpy(&number, &choice, sizeof(number));
  if (number < 0 || number > static_cast<int>(last)) {
    return fail(EXTATTN_INVALID_ARGUMENT, "%s must be from 0 to %d, not %d", name,
                static_cast<int>(last), number);
  }
  return EXTATTN_OK;
}

}  // namespace extattn::runtime

#define EXTATTN_TRY(call)                                                             \
  do {                                                                                \
    if (const extattn_status status_ = (call); status_ != EXTATTN_OK) return status_; \
  } while (false)
