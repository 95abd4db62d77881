#include "pipelines/image/tiff_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "pipelines/error.h"
#include "pipelines/image/bitmap.h"

namespace extattn::image {
namespace {

using std::size_t;
using std::uint16_t;
using std::uint32_t;

constexpr const char* kDamagedTiff = "the TIFF is truncated or damaged";
constexpr size_t kMaxPieceBytes = size_t{1} << 31;

// The warnings that mean lost pixels. python/extattn/_image_files/libtiff.py has the same.
constexpr std::array kLosses{"remature",    "bad Huffman", "instead of RST",
                             "Line length", "Discarding",  "strip/tile size"};

using Message = std::array<char, 256>;

// libtiff's handlers serve every thread.
thread_local Message first_fault;

void hear_error(const char* /*module*/, const char* format, va_list arguments) {
  if (first_fault[0] == 0)
    std::vsnprintf(first_fault.data(), first_fault.size(), format, arguments);
}

void hear_warning(const char* /*module*/, const char* format, va_list arguments) {
  Message message{};
  std::vsnprintf(message.data(), message.size(), format, arguments);
  const auto mentions = [&](const char* words) { return std::strstr(message.data(), words); };
  if (first_fault[0] == 0 && std::ranges::any_of(kLosses, mentions)) first_fault = message;
}

}  // namespace

TiffFile::TiffFile(const InputFile& file) {
  [[maybe_unused]] static const std::array replaced{TIFFSetErrorHandler(hear_error),
                                                    TIFFSetWarningHandler(hear_warning)};
  errno = 0;
  // "m" reads the file in place of mapping it, so one that shrinks meanwhile cannot fault.
  tiff_ = TIFFOpen(file.path().c_str(), "rm");
  if (tiff_ == nullptr && errno == ENOMEM) throw std::bad_alloc();
  if (tiff_ == nullptr) throw Error(kDamagedTiff);
}

void TiffFile::require_whole(const std::function<bool()>& decode) {
  first_fault[0] = 0;
  errno = 0;
  if (decode() && first_fault[0] == 0) return;
  if (errno == ENOMEM) throw std::bad_alloc();
  const std::string cause = first_fault.data();
  if (cause.contains("not configured")) {
    throw Error("cannot decode the TIFF: " + cause);
  }
  throw Error(cause.empty() ? kDamagedTiff : kDamagedTiff + (": " + cause));
}

void TiffFile::for_each_run(unsigned samples, const std::function<void(const Run&)>& use) const {
  const size_t width = field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const size_t height = field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const bool is_tiled = TIFFIsTiled(tiff_) != 0;
  const size_t across = is_tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const size_t down = field<uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const size_t bytes = is_tiled ? TIFFTileSize64(tiff_) : TIFFStripSize64(tiff_);
  const size_t line_bytes = is_tiled ? TIFFTileRowSize64(tiff_) : TIFFScanlineSize64(tiff_);
  if (bytes > kMaxPieceBytes) throw Error("a strip or tile is past the limit of 2 GiB");
  if (across == 0 || down == 0 || line_bytes == 0 || bytes / line_bytes < std::min(down, height)) {
    throw Error(kDamagedTiff);
  }
  const Buffer piece = allocate(bytes);
  const bool is_planar = field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const unsigned together = is_planar ? 1 : field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);

  const auto decode = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  uint32_t index = 0;
  for (unsigned plane = 0; plane < samples; plane += together) {
    for (size_t top = 0; top < height; top += down) {
      for (size_t left = 0; left < width; left += across, ++index) {
        require_whole([&] { return decode(tiff_, index, piece.get(), -1) >= 0; });
        for (size_t y = top; y < std::min(top + down, height); ++y) {
          use({&piece[(y - top) * line_bytes], left, y, std::min(across, width - left), plane,
               together});
        }
      }
    }
  }
}

}  // namespace extattn::image
