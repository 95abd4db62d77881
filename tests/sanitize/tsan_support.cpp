// What a program needs in order to run under ThreadSanitizer.
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage): the tools' own names.
// Halide's LLVM calls these, which GCC 12's runtime lacks. It does watch the plain ones.
extern "C" void* __tsan_memset(void* to, int value, size_t bytes) {
  return std::memset(to, value, bytes);
}

extern "C" void* __tsan_memcpy(void* to, const void* from, size_t bytes) {
  return std::memcpy(to, from, bytes);
}

extern "C" void* __tsan_memmove(void* to, const void* from, size_t bytes) {
  return std::memmove(to, from, bytes);
}
// NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage)
