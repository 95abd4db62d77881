// The node as a custom operator of ONNX Runtime. The host hands over its API, so nothing links to
// it.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>
#include <memory>
#include <string>
#include <type_traits>

#include "plugins/node.h"

namespace extattn::plugins {
namespace {

template <typename Work>
OrtStatus* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  }
}

Attributes read_attributes(Ort::ConstKernelInfo info) {
  Attributes attributes;
  attributes.for_each([&]<typename T>(const char* name, T& value) {
    try {
      value = info.GetAttribute<T>(name);
    } catch (const Ort::Exception& error) {
      // The host has one code for an attribute that is absent and for one of another type.
      if (!std::string(error.what()).contains("No attribute with name"))
        throw std::invalid_argument(std::string(name) + " has the wrong type: " + error.what());
    }
  });
  return attributes;
}

Element element_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return Element::f32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
      return Element::bf16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
      return Element::f16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
      return Element::boolean;
    default:
      return Element::other;
  }
}

// An operator keeps its pool, but the host's belongs to one call.
thread_local const OrtKernelContext* running = nullptr;

void parallel_for(void* /*context*/, void (*task)(void*, size_t), void* argument, size_t count) {
  // It fails only where it is given no task.
  const Ort::Status status(
      Ort::GetApi().KernelContext_ParallelFor(running, task, count, 0, argument));
}

class Kernel {
 public:
  explicit Kernel(Ort::ConstKernelInfo info) : node_(read_attributes(info)) {
    for (size_t i = kMk; i < std::min<size_t>(info.GetInputCount(), kMask); ++i) {
      int is_constant = 0;
      static_cast<void>(info.GetTensorConstantInput(i, &is_constant));
      has_constant_weights_ &= is_constant != 0 || info.GetInputName(i).empty();
    }
  }

  // NOLINTNEXTLINE(readability-identifier-naming): the host's name.
  OrtStatus* ComputeV2(OrtKernelContext* given) const noexcept {
    return status_of([&] {
      const Ort::KernelContext context(given);
      Inputs inputs;
      for (size_t i = 0; i < std::min(context.GetInputCount(), inputs.size()); ++i) {
        const Ort::ConstValue value = context.GetInput(i);
        if (value == nullptr) continue;
        const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
        inputs[i] = {value.GetTensorRawData(), info.GetShape(), element_of(info.GetElementType())};
      }
      Ort::UnownedValue y = context.GetOutput(0, node_.output_shape(inputs));
      if (y.GetTensorTypeAndShapeInfo().GetElementType() !=
          context.GetInput(kX).GetTensorTypeAndShapeInfo().GetElementType())
        throw std::invalid_argument("y must have the type of x");
      running = given;
      node_.run(inputs, y.GetTensorMutableRawData(),
                {{parallel_for, nullptr}, 0, EXTATTN_F32, has_constant_weights_});
    });
  }

 private:
  Node node_;
  bool has_constant_weights_ = true;
};

// NOLINTBEGIN(readability-identifier-naming): the host's names.
struct CustomOp : Ort::CustomOpBase<CustomOp, Kernel, true> {
  static OrtStatus* CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info,
                                   void** kernel) {
    return status_of([&] { *kernel = new Kernel(Ort::ConstKernelInfo(info)); });
  }

  static const char* GetName() { return kNodeType; }
  static size_t GetInputTypeCount() { return kInputs; }
  static size_t GetOutputTypeCount() { return 1; }

  static ONNXTensorElementDataType GetInputType(size_t index) {
    if (index == kX) return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    return index == kMask ? ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL
                          : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }

  static ONNXTensorElementDataType GetOutputType(size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  }

  static OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t index) {
    return index < kKeyBias ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace
}  // namespace extattn::plugins

// NOLINTNEXTLINE(readability-identifier-naming): the host looks for this name.
extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  const OrtApi* const api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "extattn needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  return extattn::plugins::status_of([&] {
    static const extattn::plugins::CustomOp op;
    // It is never released, because the host may be unloaded first.
    static OrtCustomOpDomain* const domain = [] {
      Ort::CustomOpDomain made(extattn::plugins::kDomain);
      made.Add(&op);
      return made.release();
    }();
    Ort::UnownedSessionOptions(options).Add(domain);
  });
}
