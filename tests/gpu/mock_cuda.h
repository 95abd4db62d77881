// A libcuda.so.1 that keeps the driver's books and runs no kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace extattn::testing::mock_cuda {

// Each device has one defect, or none.
enum Ordinal : std::uint8_t { kAmpere, kTuring, kWithoutCompiler, kDevices };

struct Counts {
  std::size_t launches;
  std::size_t allocations;  // that are live
  std::size_t misuses;      // of a pointer, a module, a function or a context that is not live
};

Counts counts();

// As cudaDeviceReset: memory and modules go, and later allocations take the same addresses. The
// context keeps its handle, and works again once it is retained.
void reset();

// As cudaMalloc, which also brings the context back.
void* allocate(std::size_t bytes);

}  // namespace extattn::testing::mock_cuda
