#pragma once

#include <tiffio.h>

#include <cstdint>
#include <functional>

#include "pipelines/input_file.h"

namespace extattn::image {

// The first page of a TIFF. libtiff reports some lost pixels only in passing, and those are
// errors here.
class TiffFile {
 public:
  explicit TiffFile(const InputFile& file);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() { TIFFClose(tiff_); }

  [[nodiscard]] TIFF* get() const { return tiff_; }

  // The tag's value, or libtiff's default for it, or `absent`.
  template <typename Value>
  [[nodiscard]] Value field(std::uint32_t tag, Value absent = 0) const {
    TIFFGetFieldDefaulted(tiff_, tag, &absent);
    return absent;
  }

  // Runs `decode`, which says whether it succeeded.
  static void require_whole(const std::function<bool()>& decode);

  // Part of a line, as stored: all of each pixel's samples, or only that of one plane.
  struct Run {
    const std::uint8_t* bytes;
    std::size_t x;
    std::size_t y;
    std::size_t pixels;
    unsigned first_sample;
    unsigned samples;
  };

  // Decodes every strip or tile that holds any of the first `samples` samples of a pixel.
  void for_each_run(unsigned samples, const std::function<void(const Run&)>& use) const;

 private:
  TIFF* tiff_ = nullptr;
};

}  // namespace extattn::image
