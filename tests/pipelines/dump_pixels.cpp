// Lets the Python tests see decoded pixels: dump_pixels IMAGE [TARGET FILTER WIDTH HEIGHT] > PPM
#include <cstdio>
#include <string>
#include <vector>

#include "generators/plan/constants.h"
#include "pipelines/error.h"
#include "pipelines/image/read_image.h"
#include "runtime/api/hardware.h"
#include "runtime/cpu/resize.h"

namespace {

using namespace extattn;

void print_ppm(const runtime::Pixels<const std::uint8_t>& pixels) {
  std::vector<std::uint8_t> rgb(pixels.width * pixels.height * kColours);
  copy_as_rgb(pixels, {rgb.data(), pixels.width * kColours});
  std::printf("P6 %zu %zu 255\n", pixels.width, pixels.height);
  std::fwrite(rgb.data(), 1, rgb.size(), stdout);
}

void dump(const std::vector<std::string>& arguments) {
  const image::Image image = image::read_image(arguments.at(0));
  if (arguments.size() == 1) {
    print_ppm(image.pixels);
    return;
  }
  runtime::Hardware hardware;
  check(runtime::choose_hardware({.target = arguments.at(1).c_str()}, hardware));
  const auto filter =
      arguments.at(2) == "bicubic" ? runtime::Filter::bicubic : runtime::Filter::bilinear;
  const std::size_t width = std::stoul(arguments.at(3));
  const std::size_t height = std::stoul(arguments.at(4));
  std::vector<std::uint8_t> bytes(width * height * kColours);
  const runtime::Pixels<std::uint8_t> resized{{bytes.data(), width * kColours}, width, height};
  check(resize(*hardware.cpu.target, filter, image.pixels, resized));
  print_ppm({resized.lines, width, height});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    dump({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
