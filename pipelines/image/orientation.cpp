#include "pipelines/image/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <new>

namespace extattn::image {
namespace {

using namespace std::string_view_literals;
using std::size_t;

// The standard asks for a short, but some cameras write another type.
int number_in(const ExifEntry& entry, ExifByteOrder order) {
  switch (entry.format) {
    case EXIF_FORMAT_SHORT:
    case EXIF_FORMAT_SSHORT:
      return exif_get_short(entry.data, order);
    case EXIF_FORMAT_LONG:
    case EXIF_FORMAT_SLONG:
      return exif_get_slong(entry.data, order);
    case EXIF_FORMAT_RATIONAL:
    case EXIF_FORMAT_SRATIONAL: {
      const auto [over, under] = exif_get_rational(entry.data, order);
      return under != 0 && over % under == 0 ? static_cast<int>(over / under) : kUpright;
    }
    default:
      return kUpright;
  }
}

// Orientations 1 to 4 mirror nothing, x, both axes and y. Those from 5 to 8 transpose first.
template <size_t Bytes>
void turn(const Bitmap& from, int orientation, const Bitmap& to) {
  const auto pixel = static_cast<std::ptrdiff_t>(Bytes);
  const auto line = static_cast<std::ptrdiff_t>(from.line_bytes());
  std::ptrdiff_t across = orientation > 4 ? line : pixel;
  std::ptrdiff_t down = orientation > 4 ? pixel : line;
  const std::uint8_t* corner = from.at(0, 0);
  const auto mirror = [&](std::ptrdiff_t& step, size_t count) {
    corner += step * static_cast<std::ptrdiff_t>(count - 1);
    step = -step;
  };
  const int mirrors = (orientation - 1) % 4;
  if (mirrors == 1 || mirrors == 2) mirror(across, to.width());
  if (mirrors >= 2) mirror(down, to.height());

  // A band at a time, so that the lines being transposed stay in the cache.
  constexpr std::ptrdiff_t band = 64;
  const auto width = static_cast<std::ptrdiff_t>(to.width());
  const auto height = static_cast<std::ptrdiff_t>(to.height());
  for (std::ptrdiff_t left = 0; left < width; left += band) {
    const std::ptrdiff_t right = std::min(left + band, width);
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      std::uint8_t* const out = to.at(0, y);
      const std::uint8_t* const in = corner + (y * down);
      for (std::ptrdiff_t x = left; x < right; ++x) {
        std::memcpy(out + (x * pixel), in + (x * across), Bytes);
      }
    }
  }
}

}  // namespace

std::optional<int> exif_orientation(std::string_view exif) {
  constexpr std::string_view prefix = "Exif\0\0"sv;
  while (exif.starts_with(prefix)) exif.remove_prefix(prefix.size());
  if (exif.empty()) return std::nullopt;
  // As in Pillow, a block that is not EXIF at all leaves the image as it is.
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return kUpright;
  const std::string block = std::string(prefix).append(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()),
                              static_cast<unsigned>(block.size())),
      exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->components == 0) return std::nullopt;
  return number_in(*entry, exif_data_get_byte_order(data.get()));
}

// Pillow searches the text for the attribute or the element, and so does this.
int xmp_orientation(std::string_view xmp) {
  constexpr std::string_view name = "tiff:Orientation";
  for (size_t at = xmp.find(name); at != std::string_view::npos; at = xmp.find(name)) {
    xmp.remove_prefix(at + name.size());
    for (const std::string_view opening : {"=\""sv, ">"sv}) {
      if (!xmp.starts_with(opening) || xmp.size() == opening.size()) continue;
      if (const char digit = xmp[opening.size()]; digit >= '0' && digit <= '9') return digit - '0';
    }
  }
  return kUpright;
}

Bitmap upright(Bitmap stored, int orientation) {
  if (orientation <= kUpright || orientation > 8) return stored;
  Bitmap turned(orientation > 4 ? stored.height() : stored.width(),
                orientation > 4 ? stored.width() : stored.height(), stored.format());
  const size_t bytes = pixel_bytes(stored.format());
  if (bytes == 1) turn<1>(stored, orientation, turned);
  if (bytes == 3) turn<3>(stored, orientation, turned);
  if (bytes == 4) turn<4>(stored, orientation, turned);
  return turned;
}

}  // namespace extattn::image
