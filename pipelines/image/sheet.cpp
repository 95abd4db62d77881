#include "pipelines/image/sheet.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/input_file.h"

namespace extattn::image {
namespace {

using runtime::Rows;
using std::size_t;
using std::uint8_t;

constexpr size_t kGap = 2;
constexpr size_t kTileSide = 128;
constexpr size_t kLeastTileSide = 16;
constexpr size_t kSheetSide = 4096;  // past this, tiles shrink

// From black through red to yellow, which is also in order of brightness.
std::vector<uint8_t> colours_of(std::span<const float> heat) {
  const auto [least, greatest] = std::ranges::minmax(heat);
  std::vector<uint8_t> colours;
  for (const float value : heat) {
    const float level = greatest > least ? (value - least) / (greatest - least) : 0;
    for (const float share : {2 * level, (2 * level) - 1, 0.0F}) {
      colours.push_back(static_cast<uint8_t>(255 * std::clamp(share, 0.0F, 1.0F)));
    }
  }
  return colours;
}

void write_number(size_t number, Rows<uint8_t> lines, model::Size room) {
  // Three dots by five, with an octal digit for each line.
  constexpr std::array<unsigned, 10> glyphs{075557, 026227, 071747, 071717, 055711,
                                            074717, 074757, 071111, 075757, 075717};
  constexpr size_t dot = 2;
  const std::string digits = std::to_string(number);
  for (size_t y = 0; y < std::min(7 * dot, room.height); ++y) {
    for (size_t x = 0; x < std::min(((4 * digits.size()) + 1) * dot, room.width); ++x) {
      const size_t line = y / dot;
      const size_t place = x / dot % 4;
      const bool is_lit = line >= 1 && line <= 5 && place > 0 &&
                          (glyphs[digits[x / dot / 4] - '0'] >> (18 - (3 * line) - place) & 1) != 0;
      std::fill_n(lines[y] + (x * kColours), kColours, is_lit ? 255 : 0);
    }
  }
}

}  // namespace

Sheet::Sheet(const runtime::Target& target, model::Size input, size_t tiles, size_t together)
    : target_(&target),
      columns_(runtime::round_up(static_cast<size_t>(std::ceil(std::sqrt(tiles))), together)) {
  const size_t side = std::clamp(kSheetSide / columns_, kLeastTileSide, kTileSide);
  const size_t longer = std::max(input.width, input.height);
  tile_ = {runtime::divide_up(side * input.width, longer),
           runtime::divide_up(side * input.height, longer)};
  size_ = {columns_ * (tile_.width + kGap),
           runtime::divide_up(tiles, columns_) * (tile_.height + kGap)};
  pixels_.assign(size_.width * size_.height * kColours, 255);
}

void Sheet::draw(size_t tile, std::span<const uint8_t> photo, std::span<const float> heat,
                 model::Size grid, size_t number) {
  const Rows<uint8_t> lines = Rows<uint8_t>{pixels_.data(), size_.width * kColours}.from(
      tile / columns_ * (tile_.height + kGap), tile % columns_ * (tile_.width + kGap) * kColours);
  const std::vector<uint8_t> colours = colours_of(heat);
  check(runtime::resize(*target_, runtime::Filter::bilinear,
                        {{colours.data(), grid.width * kColours}, grid.width, grid.height},
                        {lines, tile_.width, tile_.height}));
  const size_t bytes = tile_.width * kColours;
  for (size_t y = 0; y < tile_.height; ++y) {
    std::transform(lines[y], lines[y] + bytes, &photo[y * bytes], lines[y],
                   [](int over, int under) { return static_cast<uint8_t>((over + under) / 2); });
  }
  write_number(number, lines, tile_);
}

std::string Sheet::as_png() const {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(size_.width),
                .height = static_cast<png_uint_32>(size_.height),
                .format = PNG_FORMAT_RGB,
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  // With that much room, only an allocation can fail.
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels_.data(), 0, nullptr) == 0) {
    throw std::bad_alloc();
  }
  bytes.resize(size);
  return bytes;
}

bool is_sheet(const std::filesystem::path& path) {
  using namespace std::string_view_literals;
  const std::string name = path.filename();
  const size_t block = name.rfind(".block");
  if (block == std::string::npos || !name.ends_with(".png")) return false;
  if (name.find_first_of("0123456789", block) != block + ".block"sv.size()) return false;
  try {
    // As `as_png` leaves it: 8-bit RGB, and only an sRGB chunk before the pixels.
    const std::string start = InputFile(path).read_text(0, 54);
    return start.find("\x08\x02\0\0\0"sv, 24) == 24 && start.find("sRGB", 37) == 37 &&
           start.find("IDAT", 50) == 50;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace extattn::image
