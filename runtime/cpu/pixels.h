// Images of 8-bit pixels, and how each format becomes RGB.
#pragma once

#include <extattn/classifier.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "generators/plan/constants.h"
#include "runtime/common/memory.h"

namespace extattn::runtime {

enum class PixelFormat : std::uint8_t {
  rgb = EXTATTN_RGB,
  bgr = EXTATTN_BGR,
  rgbx = EXTATTN_RGBX,
  bgrx = EXTATTN_BGRX,
  grey = EXTATTN_GREY,
  rgba = EXTATTN_RGBA,
  bgra = EXTATTN_BGRA,
  // Only files hold these.
  premultiplied_rgba = 100,
  inverted_cmyk = 101,
};

constexpr size_t pixel_bytes(PixelFormat format) {
  if (format == PixelFormat::grey) return 1;
  return format == PixelFormat::rgb || format == PixelFormat::bgr ? 3 : 4;
}

template <typename Byte>
struct Pixels {
  Rows<Byte> lines;
  size_t width;
  size_t height;
  PixelFormat format = PixelFormat::rgb;

  [[nodiscard]] Pixels part(size_t left, size_t top, size_t columns, size_t rows) const {
    return {lines.from(top, left * pixel_bytes(format)), columns, rows, format};
  }
};

namespace pixel_words {

static_assert(std::endian::native == std::endian::little, "a pixel's first byte is its lowest");

using std::uint32_t;

inline uint32_t swap_red_and_blue(uint32_t pixel) { return std::rotr(__builtin_bswap32(pixel), 8); }

// Each colour times share / 255, rounded. Red and blue go through one multiplication.
inline uint32_t scale(uint32_t pixel, uint32_t share) {
  constexpr uint32_t mask = 0x00FF00FF;
  const auto scale_two = [&](uint32_t two) {
    const uint32_t product = ((two & mask) * share) + 0x00800080;
    return ((product + ((product >> 8) & mask)) >> 8) & mask;
  };
  return scale_two(pixel) | (scale_two(pixel >> 8) << 8);
}

inline uint32_t on_white(uint32_t pixel) { return ~scale(~pixel, pixel >> 24); }

inline uint32_t premultiplied_on_white(uint32_t pixel) {
  const uint32_t alpha = pixel >> 24;
  const auto at = [&](int bit) {
    return (std::min((pixel >> bit) & 255, alpha) + 255 - alpha) << bit;
  };
  return at(0) | at(8) | at(16);
}

// A pixel is loaded and stored as one word, but for the last of a line, which has no room for that.
template <size_t Bytes, size_t ToBytes, typename Convert>
void convert(const Pixels<const std::uint8_t>& from, Rows<std::uint8_t> to, Convert to_rgb) {
  constexpr size_t loaded = std::bit_ceil(Bytes);
  const size_t last = from.width - 1;
  for (size_t y = 0; y < from.height; ++y) {
    const auto one = [in = from.lines[y], out = to[y], to_rgb](size_t x, size_t load,
                                                               size_t store) {
      uint32_t pixel = 0;
      std::memcpy(&pixel, in + (x * Bytes), load);
      pixel = to_rgb(pixel);
      std::memcpy(out + (x * ToBytes), &pixel, store);
    };
#pragma GCC unroll 4
    for (size_t x = 0; x < last; ++x) one(x, loaded, sizeof(uint32_t));
    one(last, Bytes, ToBytes);
  }
}

}  // namespace pixel_words

// Transparency is laid on white. `from` must not be empty. Any fourth byte in `to` means nothing.
template <size_t Bytes = kColours>
void copy_as_rgb(const Pixels<const std::uint8_t>& from, Rows<std::uint8_t> to) {
  using namespace pixel_words;
  const auto same = [](uint32_t pixel) { return pixel; };
  const auto swapped = [](uint32_t pixel) { return swap_red_and_blue(pixel); };
  switch (from.format) {
    case PixelFormat::rgb:
      convert<3, Bytes>(from, to, same);
      break;
    case PixelFormat::bgr:
      convert<3, Bytes>(from, to, swapped);
      break;
    case PixelFormat::rgbx:
      convert<4, Bytes>(from, to, same);
      break;
    case PixelFormat::bgrx:
      convert<4, Bytes>(from, to, swapped);
      break;
    case PixelFormat::grey:
      convert<1, Bytes>(from, to, [](uint32_t level) { return level * 0x010101; });
      break;
    case PixelFormat::rgba:
      convert<4, Bytes>(from, to, [](uint32_t pixel) { return on_white(pixel); });
      break;
    case PixelFormat::bgra:
      convert<4, Bytes>(from, to, [&](uint32_t pixel) { return swapped(on_white(pixel)); });
      break;
    case PixelFormat::premultiplied_rgba:
      convert<4, Bytes>(from, to, [](uint32_t pixel) { return premultiplied_on_white(pixel); });
      break;
    case PixelFormat::inverted_cmyk:
      convert<4, Bytes>(from, to, [](uint32_t pixel) { return scale(pixel, pixel >> 24); });
      break;
  }
}

}  // namespace extattn::runtime
