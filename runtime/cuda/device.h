// What the GPU's operators need of a driver.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/common/error.h"
#include "runtime/common/sizes.h"

namespace extattn::runtime::gpu {

struct Kernels;

inline constexpr size_t kMaxArguments = 128;

struct Argument {
  void* value;
  size_t bytes;
  bool is_pointer;
};

struct Launch {
  const char* source;  // of the module; its address names it
  const char* entry;
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned shared_bytes;
  std::span<const Argument> arguments;
};

struct Properties {
  std::array<char, 128> name;
  size_t multiprocessors;
  size_t shared_bytes;  // the most for one block
};

// It lasts as long as the process, and any thread may use it.
class Device {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Finding a device takes none of its memory. This does, and must come before any work,
  // since the application may have reset the GPU.
  [[nodiscard]] virtual Status activate() = 0;

  // It changes at a reset, which frees all memory and lets others have its addresses.
  [[nodiscard]] virtual std::uint64_t epoch() { return 0; }

  [[nodiscard]] virtual const Kernels& kernels() const = 0;
  [[nodiscard]] virtual const Properties& properties() const = 0;

  [[nodiscard]] virtual Status allocate(size_t bytes, void*& memory) = 0;
  virtual void release(void* memory) = 0;
  [[nodiscard]] virtual Status check_resident(const char* name, const void* pointer) = 0;

  // In any direction. It waits for the stream.
  [[nodiscard]] virtual Status copy(void* to, const void* from, size_t bytes, void* stream) = 0;

  [[nodiscard]] virtual Status wait(void* stream) = 0;
  [[nodiscard]] virtual Status launch(const Launch& launch, void* stream) = 0;

 protected:
  Device() = default;
  ~Device() = default;
};

// What a GPU's library gives the runtime, under the name `extattn_gpu_target`.
struct GpuTarget {
  const char* name;
  Status (*find_device)(int ordinal, Device*& device);
};

// The launches of one call. After a failure, the rest do nothing.
struct Queue {
  Device* device;
  void* stream = nullptr;
  Status status = EXTATTN_OK;
};

class DeviceMemory {
 public:
  explicit DeviceMemory(Device& device) : device_(&device) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { clear(); }

  [[nodiscard]] Status assign(size_t bytes) {
    clear();
    EXTATTN_TRY(device_->activate());
    epoch_ = device_->epoch();
    return device_->allocate(bytes, data_);
  }

  // Whatever keeps memory from one call to the next must ask this first.
  [[nodiscard]] Status check() const {
    if (!is_lost()) return EXTATTN_OK;
    return fail(EXTATTN_DEVICE_ERROR,
                "the GPU was reset, which freed this handle's weights: create it again");
  }

  [[nodiscard]] void* data() const { return data_; }

 private:
  [[nodiscard]] bool is_lost() const { return data_ != nullptr && device_->epoch() != epoch_; }

  void clear() {
    if (data_ != nullptr && !is_lost()) device_->release(data_);
    data_ = nullptr;
  }

  Device* device_;
  void* data_ = nullptr;
  std::uint64_t epoch_ = 0;
};

}  // namespace extattn::runtime::gpu
