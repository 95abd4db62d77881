// Under QuRT, a thread must lock one of the DSP's vector units before it runs a kernel.
#pragma once

#include <atomic>

#include "runtime/common/error.h"

namespace extattn::runtime::fixed {

// The locks of one call. After a failure, no more work is done.
class VectorUnits {
 public:
  // The work must not wait for another thread, which may be waiting for the same unit.
  template <typename Work>
  void with_one(const Work& work) {
    if (!lock()) return;
    work();
    unlock();
  }

  [[nodiscard]] Status status() const;

 private:
  bool lock();
  static void unlock();

  std::atomic<int> failure_ = 0;  // QuRT's code
};

}  // namespace extattn::runtime::fixed
