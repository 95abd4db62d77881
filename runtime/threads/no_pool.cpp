// A build without a pool: a call stays on its thread unless the application brings a pool.
#include "runtime/threads/threads.h"

namespace extattn::runtime {

Threads::~Threads() = default;

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): shared_pool.cpp's is not static.
Status Threads::join_shared_pool(size_t /*size*/, const Affinity& /*affinity*/) {
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
