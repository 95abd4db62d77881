#include "pipelines/image/bitmap.h"

#include "pipelines/error.h"
#include "runtime/cpu/resize.h"

namespace extattn::image {

void check_size(std::size_t width, std::size_t height) {
  check(runtime::check_image_size(width, height));
}

Buffer allocate(std::size_t bytes) { return Buffer(new std::uint8_t[bytes]); }

Bitmap::Bitmap(std::size_t width, std::size_t height, PixelFormat format)
    : width_(width), height_(height), format_(format) {
  check_size(width, height);
  bytes_ = allocate(line_bytes() * height);
}

void Bitmap::fill(Colour colour) {
  for (std::size_t y = 0; y < height_; ++y) {
    for (std::size_t x = 0; x < width_; ++x) set(x, y, colour);
  }
}

}  // namespace extattn::image
