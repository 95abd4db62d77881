// What backends do if their layers run in the host's memory.
#include "pipelines/graph/backend.h"

#include <algorithm>

#include "pipelines/error.h"

namespace extattn::model {

void Backend::run(std::span<const float> input, std::size_t bytes, Workspace& workspace,
                  const Pass& pass) const {
  if (!workspace.reserve(bytes)) throw Error(kOutOfMemory, EXTATTN_OUT_OF_MEMORY);
  pass(input.data(), workspace.data());
}

void Backend::copy_out(const float* from, std::span<float> to) const {
  std::copy_n(from, to.size(), to.data());
}

const void* Backend::keep_bytes(std::span<const std::byte> bytes) {
  check(kept_.emplace_back().assign(bytes.size(), bytes.data()));
  return kept_.back().data();
}

}  // namespace extattn::model
