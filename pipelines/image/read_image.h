#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "runtime/cpu/pixels.h"

namespace extattn::image {

inline constexpr std::size_t kInFull = SIZE_MAX;

struct Image {
  runtime::Pixels<const std::uint8_t> pixels;
  std::shared_ptr<const void> owner;
};

// A JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF file, whatever its name, turned upright.
// An error gives the cause, and the caller adds the name. A JPEG is decoded at a half, a quarter or
// an eighth of its size if both sides then still have `least_side` pixels.
Image read_image(const std::filesystem::path& path, std::size_t least_side = kInFull);

// Whether the file begins as one of those formats does.
bool starts_like_an_image(const std::filesystem::path& path);

}  // namespace extattn::image
