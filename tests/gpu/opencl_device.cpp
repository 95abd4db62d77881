// Stands in for the CUDA device where there is no GPU: the same schedule, as OpenCL, on the CPU.
// There, shared virtual memory makes a device pointer an ordinary one.
// NOLINTNEXTLINE(modernize-macro-to-enum): the header reads it.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <opencl_kernel_table.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "runtime/cuda/device.h"

namespace extattn::runtime::gpu {
namespace {

Status check(cl_int result, const char* doing) {
  return result == CL_SUCCESS
             ? EXTATTN_OK
             : fail(EXTATTN_DEVICE_ERROR, "OpenCL failed to %s (%d)", doing, result);
}

class OpenClDevice final : public Device {
 public:
  Status open() {
    cl_platform_id platform = nullptr;
    cl_int result = CL_SUCCESS;
    EXTATTN_TRY(check(clGetPlatformIDs(1, &platform, nullptr), "find a platform"));
    EXTATTN_TRY(
        check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device_, nullptr), "find the CPU"));
    context_ = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &result);
    EXTATTN_TRY(check(result, "make a context"));
    queue_ = clCreateCommandQueueWithProperties(context_, device_, nullptr, &result);
    return check(result, "make a queue");
  }

  Status activate() override { return EXTATTN_OK; }
  [[nodiscard]] const Kernels& kernels() const override { return kKernels; }
  [[nodiscard]] const Properties& properties() const override { return properties_; }

  // It starts as NaNs, so that reading what was never written shows.
  Status allocate(size_t bytes, void*& memory) override {
    memory = clSVMAlloc(context_, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, bytes, 0);
    if (memory == nullptr) return fail(EXTATTN_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
    std::memset(memory, 0xFF, bytes);
    return EXTATTN_OK;
  }

  void release(void* memory) override { clSVMFree(context_, memory); }
  Status check_resident(const char* /*name*/, const void* /*pointer*/) override {
    return EXTATTN_OK;
  }

  Status copy(void* to, const void* from, size_t bytes, void* /*stream*/) override {
    std::memcpy(to, from, bytes);
    return EXTATTN_OK;
  }

  // Each launch has finished by the time it returns.
  Status wait(void* /*stream*/) override { return EXTATTN_OK; }

  Status launch(const Launch& launch, void* /*stream*/) override {
    if (launch.shared_bytes > properties_.shared_bytes) {
      return fail(EXTATTN_DEVICE_ERROR, "%s asks for %u bytes of shared memory", launch.entry,
                  launch.shared_bytes);
    }
    const std::scoped_lock lock(mutex_);
    cl_kernel kernel = nullptr;
    EXTATTN_TRY(find(launch, kernel));
    cl_uint index = 0;
    for (const Argument& argument : launch.arguments) {
      EXTATTN_TRY(check(
          argument.is_pointer
              ? clSetKernelArgSVMPointer(kernel, index++, *static_cast<void**>(argument.value))
              : clSetKernelArg(kernel, index++, argument.bytes, argument.value),
          "set an argument"));
    }
    EXTATTN_TRY(
        check(clSetKernelArg(kernel, index, launch.shared_bytes + 1, nullptr), "set local memory"));
    std::array<size_t, 3> threads{};
    std::array<size_t, 3> grid{};
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      threads[axis] = launch.threads[axis];
      grid[axis] = threads[axis] * launch.blocks[axis];
    }
    EXTATTN_TRY(check(clEnqueueNDRangeKernel(queue_, kernel, 3, nullptr, grid.data(),
                                             threads.data(), 0, nullptr, nullptr),
                      "launch a kernel"));
    return check(clFinish(queue_), "finish");
  }

 private:
  Status find(const Launch& launch, cl_kernel& kernel) {
    cl_int result = CL_SUCCESS;
    cl_program& program = programs_[launch.source];
    if (program == nullptr) {
      const char* source = launch.source;
      program = clCreateProgramWithSource(context_, 1, &source, nullptr, &result);
      // Halide's source reads these two. With no room for constants, every buffer is global.
      EXTATTN_TRY(check(clBuildProgram(program, 1, &device_,
                                       "-w -D MAX_CONSTANT_BUFFER_SIZE=0 -D MAX_CONSTANT_ARGS=0",
                                       nullptr, nullptr),
                        "compile a kernel"));
    }
    cl_kernel& known = kernels_[{program, launch.entry}];
    if (known == nullptr) known = clCreateKernel(program, launch.entry, &result);
    kernel = known;
    return check(result, "find a kernel");
  }

  // The least shared memory of any GPU that CUDA's kernels run on.
  Properties properties_{{"OpenCL on the CPU"}, 2, size_t{99} << 10};
  cl_device_id device_ = nullptr;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  std::mutex mutex_;
  std::map<const char*, cl_program> programs_;
  std::map<std::pair<cl_program, std::string>, cl_kernel> kernels_;
};

Status find_device(int /*ordinal*/, Device*& device) {
  static OpenClDevice only;
  static const Status opened = only.open();
  device = &only;
  return opened;
}

}  // namespace

extern "C" const GpuTarget extattn_gpu_target{"opencl", find_device};

}  // namespace extattn::runtime::gpu
