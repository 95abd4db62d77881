// An NVIDIA GPU, in its primary context, which is the one that the CUDA runtime and PyTorch use.
#include <cuda_kernel_table.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/common/memory.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {
namespace {

using Handle = CudaDriver::Handle;

// The kernels are PTX for this compute capability, which the driver compiles for any later one.
constexpr std::pair kLeastCapability{8, 0};

// Loading it shows whether the driver will compile them.
constexpr const char* kEmptyKernel =
    ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }\n";

class CudaDevice final : public Device {
 public:
  CudaDevice(const CudaDriver& driver, int ordinal) : driver_(driver), ordinal_(ordinal) {}

  Status open() {
    int count = 0;
    EXTATTN_TRY(driver_.check(driver_.device_count(&count), "count the GPUs"));
    if (ordinal_ < 0 || ordinal_ >= count) {
      return fail(EXTATTN_INVALID_ARGUMENT, "device must be from 0 to %d, not %d", count - 1,
                  ordinal_);
    }
    EXTATTN_TRY(driver_.check(driver_.device(&handle_, ordinal_), "open the GPU"));
    const auto attribute = [&](int which) {
      int value = 0;
      driver_.device_attribute(&value, which, handle_);
      return value;
    };
    driver_.device_name(properties_.name.data(), static_cast<int>(properties_.name.size()),
                        handle_);
    properties_.multiprocessors =
        static_cast<size_t>(attribute(CudaDriver::kDeviceMultiprocessors));
    properties_.shared_bytes = static_cast<size_t>(attribute(CudaDriver::kDeviceSharedBytesOptIn));
    const std::pair capability{attribute(CudaDriver::kDeviceCapabilityMajor),
                               attribute(CudaDriver::kDeviceCapabilityMinor)};
    if (capability < kLeastCapability) {
      return fail(EXTATTN_UNSUPPORTED,
                  "target \"cuda\" needs compute capability %d.%d or later, and %s has %d.%d",
                  kLeastCapability.first, kLeastCapability.second, properties_.name.data(),
                  capability.first, capability.second);
    }
    return EXTATTN_OK;
  }

  Status activate() override {
    const std::scoped_lock lock(mutex_);
    notice_reset();
    if (marker_ != nullptr) return EXTATTN_OK;
    // After a reset, only retaining the context brings it back.
    Handle context = nullptr;
    EXTATTN_TRY(driver_.check(driver_.retain_primary_context(&context, handle_), "make a context"));
    context_ = context;
    const InContext in_context(*this);
    Handle module = nullptr;
    EXTATTN_TRY(driver_.check(driver_.load_module(&module, kEmptyKernel), "compile a kernel"));
    void* marker = nullptr;
    EXTATTN_TRY(driver_.check(driver_.allocate(&marker, 1), "allocate"));
    marker_ = marker;
    marker_id_ = id_of(marker);
    return EXTATTN_OK;
  }

  std::uint64_t epoch() override {
    const std::scoped_lock lock(mutex_);
    notice_reset();
    return resets_;
  }

  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] const Kernels& kernels() const override { return kKernels; }
  [[nodiscard]] const Properties& properties() const override { return properties_; }

  Status allocate(size_t bytes, void*& memory) override {
    const InContext in_context(*this);
    return driver_.check(driver_.allocate(&memory, bytes), "allocate");
  }

  void release(void* memory) override {
    const InContext in_context(*this);
    driver_.free(memory);
  }

  // A stray pointer would fault on the GPU, and that spoils the context for the whole process.
  Status check_resident(const char* name, const void* pointer) override {
    int owner = -1;
    if (driver_.pointer_attribute(&owner, CudaDriver::kPointerDeviceOrdinal, pointer) != 0 ||
        owner != ordinal_) {
      return fail(EXTATTN_INVALID_ARGUMENT,
                  "on_device is set, but %s is not in the memory of GPU %d", name, ordinal_);
    }
    return EXTATTN_OK;
  }

  Status copy(void* to, const void* from, size_t bytes, void* stream) override {
    const InContext in_context(*this);
    EXTATTN_TRY(driver_.check(driver_.copy(to, from, bytes, stream), "copy"));
    return wait(stream);
  }

  Status wait(void* stream) override {
    const InContext in_context(*this);
    return driver_.check(driver_.synchronise(stream), "finish its work");
  }

  Status launch(const Launch& launch, void* stream) override {
    const InContext in_context(*this);
    Handle function = nullptr;
    EXTATTN_TRY(find(launch, function));
    std::array<void*, kMaxArguments> values;
    std::ranges::transform(launch.arguments, values.begin(), &Argument::value);
    const auto [blocks_x, blocks_y, blocks_z] = launch.blocks;
    const auto [threads_x, threads_y, threads_z] = launch.threads;
    return driver_.check(
        driver_.launch(function, blocks_x, blocks_y, blocks_z, threads_x, threads_y, threads_z,
                       launch.shared_bytes, stream, values.data(), nullptr),
        "launch a kernel");
  }

  CudaDevice* next = nullptr;

 private:
  // Leaves the thread's own context as it was.
  class InContext {
   public:
    explicit InContext(const CudaDevice& device)
        : driver_(&device.driver_), is_pushed_(driver_->push_context(device.context_) == 0) {}
    InContext(const InContext&) = delete;
    InContext& operator=(const InContext&) = delete;
    ~InContext() {
      Handle ours = nullptr;
      if (is_pushed_) driver_->pop_context(&ours);
    }

   private:
    const CudaDriver* driver_;
    bool is_pushed_;
  };

  struct Loaded {
    const char* source;
    const char* entry;
    Handle module;
    Handle function;
  };

  // No two allocations of a process have the same, even at one address. Freed memory has none.
  [[nodiscard]] std::optional<std::uint64_t> id_of(const void* memory) const {
    std::uint64_t id = 0;
    if (driver_.pointer_attribute(&id, CudaDriver::kPointerBufferId, memory) != 0) return {};
    return id;
  }

  // The context may keep its handle through a reset, but its memory and its modules go.
  void notice_reset() {
    if (marker_ == nullptr || id_of(marker_) == marker_id_) return;
    marker_ = nullptr;
    loaded_count_ = 0;
    ++resets_;
  }

  // The driver compiles a module when it is first needed, and caches the result on disk.
  Status find(const Launch& launch, Handle& function) {
    const std::scoped_lock lock(mutex_);
    Loaded found{launch.source, launch.entry, nullptr, nullptr};
    for (const Loaded& each : std::span(loaded_.data(), loaded_count_)) {
      if (each.source != launch.source) continue;
      found.module = each.module;
      function = each.function;
      if (each.entry == launch.entry) return EXTATTN_OK;
    }
    if (loaded_count_ == loaded_.size()) return fail(EXTATTN_UNSUPPORTED, "too many GPU kernels");
    if (found.module == nullptr) {
      EXTATTN_TRY(
          driver_.check(driver_.load_module(&found.module, launch.source), "compile a kernel"));
    }
    EXTATTN_TRY(driver_.check(driver_.function(&found.function, found.module, launch.entry),
                              "find a kernel"));
    EXTATTN_TRY(driver_.check(
        driver_.set_function_attribute(found.function, CudaDriver::kFunctionDynamicSharedBytes,
                                       static_cast<int>(properties_.shared_bytes)),
        "reserve shared memory"));
    loaded_[loaded_count_++] = found;
    function = found.function;
    return EXTATTN_OK;
  }

  CudaDriver driver_;
  int ordinal_;
  int handle_ = 0;
  Properties properties_{};
  std::atomic<Handle> context_ = nullptr;
  std::mutex mutex_;
  void* marker_ = nullptr;  // an allocation that only a reset frees
  std::optional<std::uint64_t> marker_id_;
  std::uint64_t resets_ = 0;
  std::array<Loaded, 256> loaded_{};
  size_t loaded_count_ = 0;
};

Status find_device(int ordinal, Device*& device) {
  static std::mutex mutex;
  static CudaDevice* first = nullptr;
  const std::scoped_lock lock(mutex);
  for (CudaDevice* each = first; each != nullptr; each = each->next) {
    device = each;
    if (each->ordinal() == ordinal) return EXTATTN_OK;
  }
  device = nullptr;
  CudaDriver driver{};
  EXTATTN_TRY(driver.load());
  std::unique_ptr<CudaDevice> opened;
  EXTATTN_TRY(make_new(opened, driver, ordinal));
  EXTATTN_TRY(opened->open());
  opened->next = first;
  device = first = opened.release();
  return EXTATTN_OK;
}

}  // namespace

extern "C" const GpuTarget extattn_gpu_target{"cuda", find_device};

}  // namespace extattn::runtime::gpu
