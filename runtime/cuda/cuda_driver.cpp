#include "runtime/cuda/cuda_driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <type_traits>

namespace extattn::runtime::gpu {

Status CudaDriver::load() {
  const auto fail_to_load = [] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this message for each thread.
    return fail(EXTATTN_UNSUPPORTED, "target \"cuda\" needs NVIDIA's driver: %s", dlerror());
  };
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return fail_to_load();
  const auto find = [&](auto& entry, const char* name) {
    entry = reinterpret_cast<std::remove_reference_t<decltype(entry)>>(dlsym(library, name));
    return entry != nullptr;
  };
  const bool found =
      find(init, "cuInit") && find(error_string, "cuGetErrorString") &&
      find(device_count, "cuDeviceGetCount") && find(device, "cuDeviceGet") &&
      find(device_name, "cuDeviceGetName") && find(device_attribute, "cuDeviceGetAttribute") &&
      find(retain_primary_context, "cuDevicePrimaryCtxRetain") &&
      find(push_context, "cuCtxPushCurrent_v2") && find(pop_context, "cuCtxPopCurrent_v2") &&
      find(allocate, "cuMemAlloc_v2") && find(free, "cuMemFree_v2") &&
      find(pointer_attribute, "cuPointerGetAttribute") && find(copy, "cuMemcpyAsync") &&
      find(synchronise, "cuStreamSynchronize") && find(load_module, "cuModuleLoadData") &&
      find(function, "cuModuleGetFunction") && find(set_function_attribute, "cuFuncSetAttribute") &&
      find(launch, "cuLaunchKernel");
  if (!found) return fail_to_load();
  return check(init(0), "find a GPU") == EXTATTN_OK ? EXTATTN_OK : EXTATTN_UNSUPPORTED;
}

Status CudaDriver::check(Result result, const char* doing) const {
  if (result == 0) return EXTATTN_OK;
  const char* text = nullptr;
  error_string(result, &text);
  Status status = result == kOutOfMemory ? EXTATTN_OUT_OF_MEMORY : EXTATTN_DEVICE_ERROR;
  if (std::ranges::count(kCannotCompile, result) > 0) status = EXTATTN_UNSUPPORTED;
  return fail(status, "CUDA failed to %s: %s (%d)", doing, text != nullptr ? text : "unknown error",
              result);
}

}  // namespace extattn::runtime::gpu
