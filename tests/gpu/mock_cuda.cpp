#include "tests/gpu/mock_cuda.h"

#include <cstdio>
#include <map>
#include <set>
#include <vector>

namespace extattn::testing::mock_cuda {
namespace {

// Values from cuda.h.
enum Result : int {  // NOLINT(performance-enum-size): the driver's type.
  kSuccess = 0,
  kInvalidValue = 1,
  kCompilerNotFound = 221,
  kInvalidHandle = 400,
  kContextIsDestroyed = 709
};

// The least of any GPU that the kernels run on.
constexpr int kSharedBytes = 99 << 10;

struct Allocation {
  std::size_t bytes;
  std::uint64_t id;
};

// Nothing reads or writes the memory, and its first address is not null.
constexpr std::uintptr_t kFirstAddress = std::uintptr_t{1} << 60;

struct Driver {
  bool is_active = false;
  std::vector<std::uintptr_t> contexts;  // the stack; a context is its device's ordinal, plus one
  std::map<std::uintptr_t, Allocation> memory;
  std::uintptr_t next_address = kFirstAddress;
  std::set<std::uintptr_t> handles;  // of modules and functions
  std::uint64_t last_id = 0;
  Counts counts{};

  Result misuse(Result result) {
    ++counts.misuses;
    return result;
  }

  Result check_context() {
    return is_active && !contexts.empty() ? kSuccess : misuse(kContextIsDestroyed);
  }

  Result check_handle(std::uintptr_t handle) {
    return handles.contains(handle) ? check_context() : misuse(kInvalidHandle);
  }

  std::uintptr_t new_handle() { return *handles.insert(++last_id).first; }

  std::uintptr_t allocate(std::size_t bytes) {
    const std::uintptr_t address = next_address;
    next_address += (bytes + 511) / 512 * 512;
    memory[address] = {bytes, ++last_id};
    return address;
  }

  [[nodiscard]] const Allocation* find(std::uintptr_t address) const {
    auto after = memory.upper_bound(address);
    if (after == memory.begin()) return nullptr;
    --after;
    return address - after->first < after->second.bytes ? &after->second : nullptr;
  }
};

Driver& driver() {
  static Driver only;
  return only;
}

}  // namespace

Counts counts() {
  driver().counts.allocations = driver().memory.size();
  return driver().counts;
}

void reset() {
  driver().is_active = false;
  driver().memory.clear();
  driver().next_address = kFirstAddress;
  driver().handles.clear();
}

void* allocate(std::size_t bytes) {
  driver().is_active = true;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed.
  return reinterpret_cast<void*>(driver().allocate(bytes));
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the driver's names.
extern "C" {

Result cuInit(unsigned /*flags*/) { return kSuccess; }

Result cuGetErrorString(Result /*result*/, const char** text) {
  *text = "a mock's error";
  return kSuccess;
}

Result cuDeviceGetCount(int* count) {
  *count = kDevices;
  return kSuccess;
}

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return kSuccess;
}

Result cuDeviceGetName(char* name, int size, int device) {
  std::snprintf(name, static_cast<std::size_t>(size), "Mock %d", device);
  return kSuccess;
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  // The multiprocessors, the two parts of the capability, and a block's shared memory.
  const std::map<int, int> values{{16, 80},
                                  {75, device == kTuring ? 7 : 8},
                                  {76, device == kTuring ? 5 : 6},
                                  {97, kSharedBytes}};
  if (!values.contains(attribute)) return kInvalidValue;
  *value = values.at(attribute);
  return kSuccess;
}

Result cuDevicePrimaryCtxRetain(std::uintptr_t* context, int device) {
  driver().is_active = true;
  *context = static_cast<std::uintptr_t>(device) + 1;
  return kSuccess;
}

Result cuCtxPushCurrent_v2(std::uintptr_t context) {
  driver().contexts.push_back(context);
  return kSuccess;
}

Result cuCtxPopCurrent_v2(std::uintptr_t* context) {
  *context = driver().contexts.back();
  driver().contexts.pop_back();
  return kSuccess;
}

Result cuMemAlloc_v2(std::uintptr_t* address, std::size_t bytes) {
  if (const Result result = driver().check_context()) return result;
  *address = driver().allocate(bytes);
  return kSuccess;
}

Result cuMemFree_v2(std::uintptr_t address) {
  return driver().memory.erase(address) == 1 ? driver().check_context()
                                             : driver().misuse(kInvalidValue);
}

Result cuPointerGetAttribute(void* value, int attribute, std::uintptr_t address) {
  constexpr int kBufferId = 7;
  const Allocation* const allocation = driver().find(address);
  if (allocation == nullptr) return kInvalidValue;
  if (attribute == kBufferId) {
    *static_cast<std::uint64_t*>(value) = allocation->id;
  } else {
    *static_cast<int*>(value) = kAmpere;
  }
  return kSuccess;
}

Result cuMemcpyAsync(std::uintptr_t to, std::uintptr_t from, std::size_t /*bytes*/,
                     void* /*stream*/) {
  for (const std::uintptr_t address : {to, from}) {
    if (address >= kFirstAddress && driver().find(address) == nullptr)
      return driver().misuse(kInvalidValue);
  }
  return driver().check_context();
}

Result cuStreamSynchronize(void* /*stream*/) { return driver().check_context(); }

Result cuModuleLoadData(std::uintptr_t* module, const void* /*image*/) {
  if (const Result result = driver().check_context()) return result;
  if (driver().contexts.back() == kWithoutCompiler + 1) return kCompilerNotFound;
  *module = driver().new_handle();
  return kSuccess;
}

Result cuModuleGetFunction(std::uintptr_t* function, std::uintptr_t module, const char* /*name*/) {
  *function = driver().new_handle();
  return driver().check_handle(module);
}

Result cuFuncSetAttribute(std::uintptr_t function, int /*attribute*/, int /*value*/) {
  return driver().check_handle(function);
}

Result cuLaunchKernel(std::uintptr_t function, unsigned /*blocks_x*/, unsigned blocks_y,
                      unsigned blocks_z, unsigned /*threads_x*/, unsigned /*threads_y*/,
                      unsigned /*threads_z*/, unsigned shared_bytes, void* /*stream*/,
                      void** /*arguments*/, void** /*extra*/) {
  if (blocks_y > 65535 || blocks_z > 65535 || shared_bytes > kSharedBytes) return kInvalidValue;
  ++driver().counts.launches;
  return driver().check_handle(function);
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace extattn::testing::mock_cuda
