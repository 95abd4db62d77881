// The part of NVIDIA's driver API that the library uses. It is loaded on first use, so building
// needs no CUDA toolkit and the CPU targets need no driver.
#pragma once

#include <array>
#include <cstddef>

#include "runtime/common/error.h"

namespace extattn::runtime::gpu {

struct CudaDriver {
  using Result = int;
  using Handle = void*;

  // Values from cuda.h.
  static constexpr Result kOutOfMemory = 2;
  // The driver has no code for this GPU, no compiler, too old a one, or one that is turned off.
  static constexpr std::array<Result, 4> kCannotCompile{209, 221, 222, 223};
  static constexpr int kDeviceMultiprocessors = 16;
  static constexpr int kDeviceCapabilityMajor = 75;
  static constexpr int kDeviceCapabilityMinor = 76;
  static constexpr int kDeviceSharedBytesOptIn = 97;
  static constexpr int kFunctionDynamicSharedBytes = 8;
  static constexpr int kPointerBufferId = 7;
  static constexpr int kPointerDeviceOrdinal = 9;

  Result (*init)(unsigned flags);
  Result (*error_string)(Result, const char** text);
  Result (*device_count)(int* count);
  Result (*device)(int* device, int ordinal);
  Result (*device_name)(char* name, int size, int device);
  Result (*device_attribute)(int* value, int attribute, int device);
  Result (*retain_primary_context)(Handle* context, int device);
  Result (*push_context)(Handle context);
  Result (*pop_context)(Handle* context);
  Result (*allocate)(void** memory, std::size_t bytes);
  Result (*free)(void* memory);
  Result (*pointer_attribute)(void* value, int attribute, const void* pointer);
  Result (*copy)(void* to, const void* from, std::size_t bytes, Handle stream);
  Result (*synchronise)(Handle stream);
  Result (*load_module)(Handle* module, const void* image);
  Result (*function)(Handle* function, Handle module, const char* name);
  Result (*set_function_attribute)(Handle function, int attribute, int value);
  Result (*launch)(Handle function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z,
                   unsigned shared_bytes, Handle stream, void** arguments, void** extra);

  [[nodiscard]] Status load();

  // `doing` completes "CUDA failed to ...".
  [[nodiscard]] Status check(Result result, const char* doing) const;
};

}  // namespace extattn::runtime::gpu
