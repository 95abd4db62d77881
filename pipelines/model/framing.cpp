#include "pipelines/model/framing.h"

#include <algorithm>
#include <cmath>

#include "pipelines/error.h"

namespace extattn::model {
namespace {

using std::size_t;

// Each rounds as the transform that it stands for does.
Size resized(const Preprocessing& steps, Size photo) {
  if (steps.shorter_side != 0) {
    const size_t shorter = std::min(photo.width, photo.height);
    return {steps.shorter_side * photo.width / shorter,
            steps.shorter_side * photo.height / shorter};
  }
  if (steps.fit == Fit::stretch) return steps.resized;
  const double across = static_cast<double>(photo.width) / static_cast<double>(steps.resized.width);
  const double down = static_cast<double>(photo.height) / static_cast<double>(steps.resized.height);
  const double ratio = steps.fit == Fit::cover ? std::min(across, down) : std::max(across, down);
  const auto shrunk = [&](size_t side) {
    return static_cast<size_t>(std::nearbyint(static_cast<double>(side) / ratio));
  };
  return {shrunk(photo.width), shrunk(photo.height)};
}

// Along one axis, the resized photo is either cut or padded.
struct Overlap {
  size_t whole;
  size_t cut;
  size_t padding;
  size_t length;
};

Overlap centred(size_t whole, size_t wanted, bool odd_margin_rounds_down) {
  whole = std::max<size_t>(whole, 1);
  if (whole < wanted) return {whole, 0, (wanted - whole) / 2, whole};
  const size_t margin = whole - wanted;
  return {whole, (margin / 2) + (margin % 4 == 3 && !odd_margin_rounds_down ? 1 : 0), 0, wanted};
}

}  // namespace

std::vector<std::uint8_t> framed(const runtime::Target& target, const Preprocessing& steps,
                                 const Photo& photo, Size size, const runtime::Team& team) {
  check(runtime::check_image_size(photo.width, photo.height));
  const Size whole = resized(steps, {photo.width, photo.height});
  const bool rounds_down = steps.odd_margin_rounds_down;
  const Overlap x = centred(whole.width * size.width / steps.input.width, size.width, rounds_down);
  const Overlap y =
      centred(whole.height * size.height / steps.input.height, size.height, rounds_down);

  std::vector<std::uint8_t> pixels(size.width * size.height * kColours);
  if (Size{x.length, y.length} != size) {
    for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = steps.fill[i % kColours];
  }
  const runtime::Pixels<std::uint8_t> all{
      {pixels.data(), size.width * kColours}, size.width, size.height};
  check(runtime::resize(target, steps.filter, photo, {x.whole, y.whole, x.cut, y.cut},
                        all.part(x.padding, y.padding, x.length, y.length), team));
  return pixels;
}

std::vector<float> cut_into_patches(std::span<const float> image, Size size,
                                    const Patches& patches) {
  const Size grid = patches.grid(size);
  const auto [width, height] = patches.size;
  std::vector<float> rows(grid.width * grid.height * patches.channels());
  for (size_t y = 0; y < std::min(size.height, grid.height * height); ++y) {
    for (size_t x = 0; x < std::min(size.width, grid.width * width); ++x) {
      const size_t patch = (y / height * grid.width) + (x / width);
      for (size_t colour = 0; colour < kColours; ++colour) {
        const size_t line = (((patch * kColours) + colour) * height) + (y % height);
        rows[(line * width) + (x % width)] = image[(((y * size.width) + x) * kColours) + colour];
      }
    }
  }
  return rows;
}

}  // namespace extattn::model
