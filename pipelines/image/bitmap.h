#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "runtime/cpu/pixels.h"

namespace extattn::image {

using runtime::PixelFormat;

// Refuses a size past the limits.
void check_size(std::size_t width, std::size_t height);

// Bytes that are not cleared, so that those a damaged file never fills cost no memory.
using Buffer = std::unique_ptr<std::uint8_t[]>;  // NOLINT(modernize-avoid-c-arrays)
Buffer allocate(std::size_t bytes);

// Lines of 8-bit pixels, with no gaps between them.
class Bitmap {
 public:
  // Checks the size first. The pixels are not set.
  Bitmap(std::size_t width, std::size_t height, PixelFormat format);

  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] std::size_t height() const { return height_; }
  [[nodiscard]] PixelFormat format() const { return format_; }
  [[nodiscard]] std::size_t line_bytes() const { return width_ * pixel_bytes(format_); }

  [[nodiscard]] std::uint8_t* at(std::size_t x, std::size_t y) const {
    return &bytes_[((y * width_) + x) * pixel_bytes(format_)];
  }

  // These two are for formats of four bytes.
  using Colour = std::array<std::uint8_t, 4>;
  void set(std::size_t x, std::size_t y, Colour colour) {
    std::memcpy(&bytes_[((y * width_) + x) * sizeof(colour)], colour.data(), sizeof(colour));
  }
  void fill(Colour colour);

 private:
  std::size_t width_;
  std::size_t height_;
  PixelFormat format_;
  Buffer bytes_;
};

using Palette = std::array<Bitmap::Colour, 256>;

// The sample at `index` among those of `bits` bits, up to 16, packed from each byte's highest bit.
inline unsigned packed_sample(const std::uint8_t* bytes, std::size_t index, unsigned bits) {
  const std::size_t end = (index + 1) * bits;
  unsigned window = 0;
  for (std::size_t at = index * bits / 8; at * 8 < end; ++at) window = (window << 8) | bytes[at];
  return (window >> (-end % 8)) & ((1U << bits) - 1);
}

}  // namespace extattn::image
