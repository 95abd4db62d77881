#include "runtime/common/error.h"

#include <array>
#include <cstdarg>
#include <cstdio>

namespace extattn::runtime {
namespace {

thread_local std::array<char, 4096> last_error{};

}  // namespace

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): the compiler checks printf formats.
Status fail(Status status, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(last_error.data(), last_error.size(), format, arguments);
  va_end(arguments);
  return status;
}

Status check_not_null(const char* name, const void* pointer) {
  return pointer != nullptr ? EXTATTN_OK : fail(EXTATTN_INVALID_ARGUMENT, "%s is NULL", name);
}

Status check_width(const char* name, std::size_t width) {
  if (width == 0) return fail(EXTATTN_INVALID_ARGUMENT, "%s must be at least 1, not 0", name);
  if (width > kMaxWidth) {
    return fail(EXTATTN_UNSUPPORTED, "%s must be at most %zu, not %zu", name, kMaxWidth, width);
  }
  return EXTATTN_OK;
}

}  // namespace extattn::runtime

const char* extattn_last_error() { return extattn::runtime::last_error.data(); }
