// The three functions that a Halide GPU kernel calls, under the names that the build gives them.
//
// Halide's own runtime would make a context of its own, cap threads at 64 registers and blocks at
// 48 KiB of shared memory, and share its error handler with any other Halide code in the process.
#include <HalideRuntime.h>

#include <array>
#include <cstdint>

#include "runtime/cuda/device.h"

namespace {

using extattn::runtime::gpu::Argument;
using extattn::runtime::gpu::Queue;

// The module of the kernel that this thread is in.
thread_local const char* current_source = nullptr;

}  // namespace

extern "C" {

int extattn_gpu_initialize_kernels(void* /*queue*/, void** /*state*/, const char* source,
                                   int /*size*/) {
  current_source = source;
  return 0;
}

void extattn_gpu_finalize_kernels(void* /*queue*/, void* /*state*/) {}

int extattn_gpu_run(void* context, void* /*state*/, const char* entry, unsigned blocks_x,
                    unsigned blocks_y, unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                    unsigned threads_z, unsigned shared_bytes, const std::size_t* sizes,
                    void* const* values, const std::int8_t* is_buffer) {
  Queue& queue = *static_cast<Queue*>(context);
  if (queue.status != EXTATTN_OK || blocks_x == 0 || blocks_y == 0 || blocks_z == 0) return 0;
  std::array<Argument, extattn::runtime::gpu::kMaxArguments> arguments;
  std::size_t count = 0;
  for (; sizes[count] != 0; ++count) {
    if (count == arguments.size()) {
      queue.status =
          extattn::runtime::fail(EXTATTN_UNSUPPORTED, "%s has too many arguments", entry);
      return 0;
    }
    const bool is_pointer = is_buffer[count] != 0;
    void* const value = values[count];
    arguments[count] = {
        is_pointer ? static_cast<void*>(&static_cast<halide_buffer_t*>(value)->host) : value,
        sizes[count], is_pointer};
  }
  queue.status = queue.device->launch({current_source,
                                       entry,
                                       {blocks_x, blocks_y, blocks_z},
                                       {threads_x, threads_y, threads_z},
                                       shared_bytes,
                                       {arguments.data(), count}},
                                      queue.stream);
  return 0;
}
}
