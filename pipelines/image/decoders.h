// One decoder for each format.
//
// OpenCV decodes WebP and BMP. For the other formats it gives wrong pixels without a word, so the
// libraries under it are called directly; each file says why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <opencv2/core/mat.hpp>
#include <span>
#include <vector>

namespace extattn::image {

using Bytes = std::span<const std::uint8_t>;

enum class Colours : std::uint8_t { rgb, rgbx, rgba, premultiplied_rgba, inverted_cmyk };

inline constexpr int kUpright = 1;

struct Decoded {
  cv::Mat pixels;  // 8 bits a channel
  Colours colours;
  int orientation = kUpright;  // as EXIF and TIFF number it
};

Decoded decode_jpeg(const std::filesystem::path& path);
Decoded decode_png(const std::filesystem::path& path);
Decoded decode_tiff(const std::filesystem::path& path);
Decoded decode_webp(const std::filesystem::path& path);
Decoded decode_bmp(const std::filesystem::path& path);

// Refuses a size past the limits, before anything is allocated for it.
void check_size(std::size_t width, std::size_t height);

std::vector<std::uint8_t> read_bytes(const std::filesystem::path& path);

// The orientation in an EXIF block, with or without the prefix that JPEG gives it.
int exif_orientation(Bytes exif);

}  // namespace extattn::image
