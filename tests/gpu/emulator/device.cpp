// Stands in for the CUDA device where there is no GPU, and runs the very PTX that the library
// holds.
#include "runtime/cuda/device.h"

#include <cuda_kernel_table.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/gpu/emulator/ptx.h"

namespace extattn::runtime::gpu {
namespace {

namespace ptx = testing::ptx;

class EmulatedDevice final : public Device {
 public:
  Status activate() override { return EXTATTN_OK; }
  [[nodiscard]] const Kernels& kernels() const override { return kKernels; }
  [[nodiscard]] const Properties& properties() const override { return properties_; }

  // It starts as NaNs, so that reading what was never written shows.
  Status allocate(size_t bytes, void*& memory) override {
    const std::scoped_lock lock(mutex_);
    std::vector<std::byte> made(bytes, std::byte{0xFF});
    memory = made.data();
    allocations_[reinterpret_cast<std::uintptr_t>(memory)] = std::move(made);
    return EXTATTN_OK;
  }

  void release(void* memory) override {
    const std::scoped_lock lock(mutex_);
    allocations_.erase(reinterpret_cast<std::uintptr_t>(memory));
  }

  Status check_resident(const char* /*name*/, const void* /*pointer*/) override {
    return EXTATTN_OK;
  }

  Status copy(void* to, const void* from, size_t bytes, void* /*stream*/) override {
    std::memcpy(to, from, bytes);
    return EXTATTN_OK;
  }

  Status wait(void* /*stream*/) override { return EXTATTN_OK; }

  Status launch(const Launch& launch, void* /*stream*/) override try {
    const std::scoped_lock lock(mutex_);
    if (launch.shared_bytes > properties_.shared_bytes ||
        std::max(launch.blocks[1], launch.blocks[2]) > 65535)
      return fail(EXTATTN_DEVICE_ERROR, "%s asks for more than a GPU has", launch.entry);
    ptx::Kernel& kernel = kernels_[{launch.source, launch.entry}];
    if (kernel.instructions.empty()) kernel = ptx::parse(launch.source, launch.entry);
    ptx::Block block{launch.arguments, {}, [this](std::uintptr_t address, size_t bytes) {
                       const auto found = allocations_.lower_bound(address);
                       return found != allocations_.end() &&
                              address + bytes <= found->first + found->second.size();
                     }};
    ptx::run(kernel, launch, block);
    return EXTATTN_OK;
  } catch (const std::exception& error) {
    return fail(EXTATTN_DEVICE_ERROR, "%s: %s", launch.entry, error.what());
  }

 private:
  // As the OpenCL device's.
  Properties properties_{{"PTX on the CPU"}, 2, size_t{99} << 10};
  std::mutex mutex_;
  std::map<std::uintptr_t, std::vector<std::byte>, std::greater<>> allocations_;
  std::map<std::pair<const char*, const char*>, ptx::Kernel> kernels_;
};

Status find_device(int /*ordinal*/, Device*& device) {
  static EmulatedDevice only;
  device = &only;
  return EXTATTN_OK;
}

}  // namespace

extern "C" const GpuTarget extattn_gpu_target{"ptx", find_device};

}  // namespace extattn::runtime::gpu
