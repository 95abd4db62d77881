#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "runtime/cpu/pixels.h"

namespace extattn::image {

struct Image {
  runtime::Pixels<const std::uint8_t> pixels;
  std::shared_ptr<const void> owner;
};

// A JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF file, whatever its name, turned upright.
// An error gives the cause, and the caller adds the name.
Image read_image(const std::filesystem::path& path);

// Whether the file begins as one of those formats does.
bool starts_like_an_image(const std::filesystem::path& path);

}  // namespace extattn::image
