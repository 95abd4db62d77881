// A BMP is bare pixels behind a header. The libraries that read it each miss some kinds, or widen
// 5-bit colours differently from Pillow.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

using std::size_t;
using std::uint32_t;
using std::uint8_t;

constexpr const char* kDamagedBmp = "the BMP is truncated or damaged";
constexpr size_t kFileHeaderBytes = 14;
constexpr size_t kOldestHeaderBytes = 12;

enum Compression : uint8_t { kNone, kRuns8, kRuns4, kBitFields };

using Masks = std::array<uint32_t, 4>;  // of red, green, blue and alpha

constexpr Masks kRgb555{0x7C00, 0x3E0, 0x1F, 0};
constexpr Masks kRgb565{0xF800, 0x7E0, 0x1F, 0};
constexpr Masks kBgr{0xFF0000, 0xFF00, 0xFF, 0};
constexpr Masks kBgra{0xFF0000, 0xFF00, 0xFF, 0xFF000000};
constexpr std::array kMasksOf32Bits{kBgr,
                                    kBgra,
                                    Masks{0xFF, 0xFF00, 0xFF0000, 0xFF000000},
                                    Masks{0xFF000000, 0xFF0000, 0xFF00, 0},
                                    Masks{0xFF000000, 0xFF0000, 0xFF00, 0xFF},
                                    Masks{0xFF000000, 0xFF00, 0xFF, 0},
                                    Masks{0xFF000000, 0xFF00, 0xFF, 0xFF0000}};

void read_exactly(InputFile& file, size_t offset, void* into, size_t bytes) {
  if (offset + bytes > file.size()) throw Error(kDamagedBmp);
  file.read(offset, into, bytes);
}

template <typename Value>
Value read_at(InputFile& file, size_t offset) {
  Value value{};
  read_exactly(file, offset, &value, sizeof(value));
  return value;
}

struct Header {
  size_t bytes = 0;
  size_t width = 0;
  size_t height = 0;
  bool is_top_down = false;
  unsigned bits = 0;
  uint32_t compression = kNone;
  size_t colours = 0;
  size_t colour_bytes = 4;
  size_t pixels_at = 0;

  [[nodiscard]] size_t row(size_t stored) const {
    return is_top_down ? stored : height - 1 - stored;
  }
};

Header read_header(InputFile& file) {
  Header header{.bytes = read_at<uint32_t>(file, kFileHeaderBytes)};
  if (header.bytes == kOldestHeaderBytes) {
    header.width = read_at<std::uint16_t>(file, 18);
    header.height = read_at<std::uint16_t>(file, 20);
    header.bits = read_at<std::uint16_t>(file, 24);
    header.colour_bytes = 3;
  } else {
    constexpr std::array<size_t, 6> versions{40, 52, 56, 64, 108, 124};
    if (std::ranges::count(versions, header.bytes) == 0) throw Error(kDamagedBmp);
    const std::int64_t height = read_at<std::int32_t>(file, 22);
    header.width = read_at<uint32_t>(file, 18);
    header.height = std::abs(height);
    header.is_top_down = height < 0;
    header.bits = read_at<std::uint16_t>(file, 28);
    header.compression = read_at<uint32_t>(file, 30);
    header.colours = read_at<uint32_t>(file, 46);
  }
  const bool has_palette = header.bits == 1 || header.bits == 4 || header.bits == 8;
  const bool has_masks = header.bits == 16 || header.bits == 24 || header.bits == 32;
  const bool is_supported =
      (has_palette && header.compression < kBitFields) ||
      (has_masks && (header.compression == kNone || header.compression == kBitFields));
  if (!is_supported) {
    throw Error("a BMP of " + std::to_string(header.bits) + " bits a pixel with compression " +
                std::to_string(header.compression) + " is not supported");
  }
  if (has_masks) header.colours = 0;
  if (has_palette && header.colours == 0) header.colours = size_t{1} << header.bits;

  // Some programs leave the palette out of this offset, or leave the offset zero.
  const size_t end = kFileHeaderBytes + header.bytes;
  header.pixels_at = read_at<uint32_t>(file, 10);
  if (header.pixels_at == 0 || header.pixels_at == end) {
    const bool masks_follow = header.compression == kBitFields && header.bytes == 40;
    header.pixels_at = end + (masks_follow ? 12 : header.colours * header.colour_bytes);
  }
  return header;
}

Palette read_palette(InputFile& file, const Header& header) {
  Palette palette{};
  for (size_t index = 0; index < std::min(header.colours, palette.size()); ++index) {
    const size_t offset = kFileHeaderBytes + header.bytes + (index * header.colour_bytes);
    read_exactly(file, offset, palette[index].data(), 3);
  }
  return palette;
}

// A fourth byte is alpha only if a mask says so. The layouts are those that Pillow reads.
Masks read_masks(InputFile& file, const Header& header) {
  if (header.compression == kNone) return header.bits == 16 ? kRgb555 : kBgr;
  Masks masks{};
  const bool has_alpha = header.bits == 32 && header.bytes >= 56;
  read_exactly(file, 54, masks.data(), (has_alpha ? 4 : 3) * sizeof(uint32_t));
  if (header.bits == 32 && masks == Masks{}) return kBgra;
  if ((header.bits == 16 && (masks == kRgb555 || masks == kRgb565)) ||
      (header.bits == 24 && masks == kBgr) ||
      (header.bits == 32 && std::ranges::count(kMasksOf32Bits, masks) > 0)) {
    return masks;
  }
  throw Error("the BMP's colour masks are not supported");
}

// Calls `unpack(line, y, pixels)` on each stored line.
template <typename Unpack>
Bitmap read_lines(InputFile& file, const Header& header, PixelFormat format, Unpack unpack) {
  Bitmap pixels(header.width, header.height, format);
  const size_t used = runtime::divide_up(header.width * header.bits, size_t{8});
  std::vector<uint8_t> line(runtime::round_up(used, size_t{4}));
  for (size_t y = 0; y < header.height; ++y) {
    // The last line need not be padded.
    const size_t bytes = y + 1 < header.height ? line.size() : used;
    read_exactly(file, header.pixels_at + (y * line.size()), line.data(), bytes);
    unpack(line.data(), header.row(y), pixels);
  }
  return pixels;
}

Bitmap read_colours(InputFile& file, const Header& header) {
  const Masks masks = read_masks(file, header);
  if (masks == kBgr || masks == kBgra) {
    const PixelFormat opaque = header.bits == 24 ? PixelFormat::bgr : PixelFormat::bgrx;
    return read_lines(file, header, masks == kBgra ? PixelFormat::bgra : opaque,
                      [](const uint8_t* line, size_t y, const Bitmap& pixels) {
                        std::copy_n(line, pixels.line_bytes(), pixels.at(0, y));
                      });
  }
  const size_t bytes = header.bits / 8;
  return read_lines(
      file, header, PixelFormat::rgba, [&](const uint8_t* line, size_t y, Bitmap& to) {
        for (size_t x = 0; x < header.width; ++x) {
          uint32_t pixel = 0;
          std::memcpy(&pixel, line + (x * bytes), bytes);
          const auto level = [pixel](uint32_t mask) {
            return static_cast<uint8_t>(mask == 0 ? 255 : std::uint64_t{pixel & mask} * 255 / mask);
          };
          to.set(x, y, {level(masks[0]), level(masks[1]), level(masks[2]), level(masks[3])});
        }
      });
}

Bitmap read_indices(InputFile& file, const Header& header) {
  const Palette palette = read_palette(file, header);
  return read_lines(file, header, PixelFormat::bgrx,
                    [&](const uint8_t* line, size_t y, Bitmap& to) {
                      for (size_t x = 0; x < header.width; ++x) {
                        to.set(x, y, palette[packed_sample(line, x, header.bits)]);
                      }
                    });
}

// Pixels that the runs skip have the palette's first colour.
Bitmap read_runs(InputFile& file, const Header& header) {
  enum Escape : uint8_t { kEndOfLine, kEndOfImage, kSkip };
  const Palette palette = read_palette(file, header);
  Bitmap pixels(header.width, header.height, PixelFormat::bgrx);
  pixels.fill(palette[0]);
  const unsigned bits = header.compression == kRuns4 ? 4 : 8;
  std::array<uint8_t, 256> run{};
  size_t offset = header.pixels_at;
  const auto read_run = [&](size_t bytes) {
    read_exactly(file, offset, run.data(), bytes);
    offset += runtime::round_up(bytes, size_t{2});
  };
  for (size_t x = 0, y = 0; y < header.height - (x >= header.width ? 1 : 0);) {
    read_run(2);
    size_t count = run[0];
    const uint8_t value = run[1];
    if (count > 0) {
      std::fill_n(run.begin(), count, value);
    } else if (value == kEndOfImage) {
      throw Error(kDamagedBmp);
    } else if (value == kEndOfLine) {
      x = 0;
      ++y;
    } else if (value == kSkip) {
      read_run(2);
      x += run[0];
      y += run[1];
    } else {
      count = value;
      read_run(runtime::divide_up(count * bits, size_t{8}));
    }
    for (size_t i = 0; i < count && x < header.width; ++i, ++x) {
      pixels.set(x, header.row(y), palette[packed_sample(run.data(), i, bits)]);
    }
  }
  return pixels;
}

}  // namespace

Decoded decode_bmp(InputFile& file) {
  const Header header = read_header(file);
  if (header.bits > 8) return {read_colours(file, header)};
  return {header.compression == kNone ? read_indices(file, header) : read_runs(file, header)};
}

}  // namespace extattn::image
