// Classifies decoded pixels, with no image codec: classify_pixels MODEL f32|int8 PPM...
// It prints the kernels that ran, then each image's class and probability.
#include <cstdio>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/model/classifier.h"

namespace {

using namespace extattn;

void classify(const std::vector<std::string>& arguments) {
  const extattn_precision precision = arguments.at(1) == "int8" ? EXTATTN_INT8 : EXTATTN_F32;
  runtime::Hardware hardware;
  check(runtime::choose_hardware({.precision = precision}, hardware));
  const bool has_products = hardware.cpu.target->products[0] != nullptr;  // Hexagon's are apart
  std::puts(has_products ? runtime::choose_products(*hardware.cpu.target, precision).name
                         : extattn_target_name(0));
  const model::Classifier classifier(arguments.at(0), {}, hardware);
  Workspace workspace;
  for (const std::string& path : std::span(arguments).subspan(2)) {
    std::ifstream file(path, std::ios::binary);
    std::string word;
    std::size_t width = 0;
    std::size_t height = 0;
    file >> word >> width >> height >> word;
    std::vector<std::uint8_t> bytes(width * height * kColours);
    file.ignore().read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    const model::Photo photo{{bytes.data(), width * kColours}, width, height};
    const model::Prediction best = classifier.classify({&photo, 1}, 1, workspace, {})[0];
    std::printf("%zu %f\n", best.index, best.probability);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    classify({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
