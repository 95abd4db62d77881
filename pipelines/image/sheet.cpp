#include "pipelines/image/sheet.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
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
constexpr size_t kLeastTileSide = 16;
constexpr size_t kSheetSide = 4096;  // past this, tiles shrink
// In dots. A letter is three by five, with a margin of one.
constexpr size_t kLetterWidth = 4;
constexpr size_t kTextHeight = 7;
constexpr size_t kBarHeight = 2 * kTextHeight;

// From black through red to yellow, which is also in order of brightness.
std::array<uint8_t, kColours> colour_of(float level) {
  const auto byte = [](float share) {
    return static_cast<uint8_t>(255 * std::clamp(share, 0.0F, 1.0F));
  };
  return {byte(2 * level), byte((2 * level) - 1), 0};
}

// The heat counts for more than the grey, so that a colour can be read off the bar.
uint8_t over_grey(int heat, int grey) { return static_cast<uint8_t>(((2 * heat) + grey) / 3); }

size_t width_of(std::string_view text, size_t dot) {
  return ((kLetterWidth * text.size()) + 1) * dot;
}

void write_text(std::string_view text, size_t dot, Rows<uint8_t> lines, model::Size room) {
  // An octal digit for each line.
  constexpr std::string_view letters = "0123456789.:x";
  constexpr std::array<unsigned, letters.size()> glyphs{075557, 026227, 071747, 071717, 055711,
                                                        074717, 074757, 071111, 075757, 075717,
                                                        000002, 002020, 000525};
  for (size_t y = 0; y < std::min(kTextHeight * dot, room.height); ++y) {
    for (size_t x = 0; x < std::min(width_of(text, dot), room.width); ++x) {
      const size_t line = y / dot;
      const size_t place = x / dot % kLetterWidth;
      const bool is_lit =
          line >= 1 && line <= 5 && place > 0 &&
          (glyphs.at(letters.find(text[x / dot / kLetterWidth])) >> (18 - (3 * line) - place) &
           1) != 0;
      std::fill_n(lines[y] + (x * kColours), kColours, is_lit ? 255 : 0);
    }
  }
}

}  // namespace

Sheet::Sheet(const runtime::Target& target, model::Size input, const Layout& layout)
    : target_(&target),
      columns_(runtime::round_up(static_cast<size_t>(std::ceil(std::sqrt(layout.tiles))),
                                 layout.together)),
      dot_(layout.tile_side / 64) {
  const size_t side = std::clamp(kSheetSide / columns_, kLeastTileSide, layout.tile_side);
  const size_t longer = std::max(input.width, input.height);
  tile_ = {runtime::divide_up(side * input.width, longer),
           runtime::divide_up(side * input.height, longer)};
  size_ = {columns_ * (tile_.width + kGap),
           runtime::divide_up(layout.tiles, columns_) * (tile_.height + kGap)};
  if (layout.has_colour_bar) size_.height += kBarHeight * dot_;
  pixels_.assign(size_.width * size_.height * kColours, 255);
}

Rows<uint8_t> Sheet::lines_from(size_t x, size_t y) {
  return Rows<uint8_t>{pixels_.data(), size_.width * kColours}.from(y, x * kColours);
}

Rows<uint8_t> Sheet::lines_of(size_t tile) {
  return lines_from(tile % columns_ * (tile_.width + kGap),
                    tile / columns_ * (tile_.height + kGap));
}

void Sheet::draw_photo(size_t tile, std::span<const uint8_t> photo) {
  const size_t bytes = tile_.width * kColours;
  for (size_t y = 0; y < tile_.height; ++y)
    std::copy_n(&photo[y * bytes], bytes, lines_of(tile)[y]);
}

void Sheet::draw(size_t tile, std::span<const uint8_t> photo, std::span<const float> heat,
                 model::Size grid, std::string_view label, std::optional<Scale> scale) {
  const auto [least, greatest] = scale.value_or(std::ranges::minmax(heat));
  std::vector<uint8_t> colours;
  for (const float value : heat) {
    colours.append_range(colour_of(greatest > least ? (value - least) / (greatest - least) : 0));
  }
  const Rows<uint8_t> lines = lines_of(tile);
  check(runtime::resize(*target_, runtime::Filter::bilinear,
                        {{colours.data(), grid.width * kColours}, grid.width, grid.height},
                        {lines, tile_.width, tile_.height}));
  const size_t bytes = tile_.width * kColours;
  for (size_t y = 0; y < tile_.height; ++y) {
    for (size_t i = 0; i < bytes; ++i) {
      const uint8_t* const pixel = &photo[(y * bytes) + i - (i % kColours)];
      lines[y][i] = scale ? over_grey(lines[y][i], (pixel[0] + pixel[1] + pixel[2]) / 3)
                          : static_cast<uint8_t>((lines[y][i] + pixel[i % kColours]) / 2);
    }
  }
  write_text(label, dot_, lines, tile_);
}

void Sheet::draw_colour_bar(Scale scale) {
  const size_t top = size_.height - (kBarHeight * dot_);
  const size_t text_top = size_.height - (kTextHeight * dot_);
  for (size_t y = top; y < size_.height; ++y) {
    for (size_t x = 0; x < size_.width; ++x) {
      const float level = static_cast<float>(x) / static_cast<float>(size_.width - 1);
      std::ranges::transform(colour_of(level), lines_from(x, y)[0],
                             [&](int heat) { return y < text_top ? over_grey(heat, 128) : 0; });
    }
  }
  for (const size_t half : {0, 1, 2}) {
    const std::string text =
        std::format("{:.2f}x", std::lerp(scale.min, scale.max, static_cast<float>(half) / 2));
    const size_t left = (size_.width - std::min(size_.width, width_of(text, dot_))) * half / 2;
    write_text(text, dot_, lines_from(left, text_top), {size_.width - left, kTextHeight * dot_});
  }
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
