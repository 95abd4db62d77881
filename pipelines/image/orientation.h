// Which way up an image is stored, numbered as EXIF and TIFF number it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pipelines/image/bitmap.h"

namespace extattn::image {

inline constexpr int kUpright = 1;

// Either may be empty. The EXIF may have the prefix that JPEG gives it.
struct Metadata {
  std::string exif;
  std::string xmp;
};

std::optional<int> exif_orientation(std::string_view exif);
int xmp_orientation(std::string_view xmp);

// XMP counts only where EXIF is silent.
inline int orientation_in(const Metadata& metadata) {
  return exif_orientation(metadata.exif).value_or(xmp_orientation(metadata.xmp));
}

Bitmap upright(Bitmap stored, int orientation);

}  // namespace extattn::image
