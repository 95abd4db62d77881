// Runs a model from `python -m extattn optimize` on an input of ones, and prints its first outputs.
// The model has one input and one output of floats, with fixed sizes.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <ranges>
#include <span>

namespace {

std::span<float> floats_of(Ort::Value& tensor) {
  return {tensor.GetTensorMutableData<float>(),
          tensor.GetTensorTypeAndShapeInfo().GetElementCount()};
}

void run(const char* library, const char* model) {
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(library);
  Ort::Session session(environment, model, options);

  const auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  const Ort::AllocatorWithDefaultOptions allocator;
  auto x = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::ranges::fill(floats_of(x), 1.0F);

  const auto inputs = session.GetInputNames();
  const auto outputs = session.GetOutputNames();
  const char* input = inputs.front().c_str();
  const char* output = outputs.front().c_str();
  auto y = session.Run(Ort::RunOptions(), &input, &x, 1, &output, 1);
  for (const float value : floats_of(y.front()) | std::views::take(4)) {
    std::printf("%g\n", value);
  }
}

}  // namespace

int main(int argc, const char* const* argv) try {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s libextattn_onnx.so fast.onnx\n", argv[0]);
    return 2;
  }
  run(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
