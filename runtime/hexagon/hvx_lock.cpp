#include "runtime/hexagon/hvx_lock.h"

extern "C" {

// QuRT has these. Linux needs no lock.
#ifdef __linux__
[[gnu::weak]] int qurt_hvx_lock(int /*mode*/) { return 0; }
[[gnu::weak]] int qurt_hvx_unlock() { return 0; }
#else
int qurt_hvx_lock(int mode);
int qurt_hvx_unlock();
#endif

// These replace the kernels' own locks, whose failure Halide would ignore, and its report of one.
// generators/hvx_symbols.cmake gives them their names.
int extattn_kernel_lock(void* /*context*/) { return 0; }
void extattn_kernel_unlock(void* /*context*/, void* /*object*/) {}
char* extattn_unreported(char* text) { return text; }
}

namespace extattn::runtime::fixed {

bool VectorUnits::lock() {
  constexpr int kModeOf128Bytes = 1;
  if (failure_ != 0) return false;
  const int result = qurt_hvx_lock(kModeOf128Bytes);
  if (result != 0) failure_ = result;
  return result == 0;
}

void VectorUnits::unlock() { qurt_hvx_unlock(); }

Status VectorUnits::status() const {
  if (failure_ == 0) return EXTATTN_OK;
  return fail(EXTATTN_DEVICE_ERROR, "cannot lock an HVX unit: qurt_hvx_lock gave %d",
              failure_.load());
}

}  // namespace extattn::runtime::fixed
