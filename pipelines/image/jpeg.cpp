#include <cstdio>
// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <memory>
#include <string>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

constexpr int kMetadataMarker = JPEG_APP0 + 1;

// Real files have about ten, and each one costs a pass over the whole image.
constexpr int kMaxScans = 100;

[[noreturn]] void throw_error(j_common_ptr jpeg) {
  if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) throw Error("the JPEG is truncated");
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw Error(std::string("cannot decode the JPEG: ") + message.data());
}

// Cameras write files that draw harmless warnings. These are the ones that mean lost pixels.
void throw_if_pixels_are_lost(j_common_ptr jpeg, int /*level*/) {
  for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_ARITH_BAD_CODE,
                         JWRN_MUST_RESYNC}) {
    if (jpeg->err->msg_code == code) throw_error(jpeg);
  }
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxScans) {
    throw Error("the JPEG has more than " + std::to_string(kMaxScans) + " scans");
  }
}

Metadata metadata_of(const jpeg_decompress_struct& jpeg) {
  using namespace std::string_view_literals;
  constexpr std::string_view exif = "Exif\0\0"sv;
  Metadata metadata;
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view text(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (text.starts_with(exif)) metadata.exif += text.substr(exif.size());
    if (text.starts_with("http://ns.adobe.com/xap/1.0/\0"sv)) metadata.xmp = text;
  }
  return metadata;
}

}  // namespace

Decoded decode_jpeg(const InputFile& file, std::size_t least_side) {
  // Read as it is decoded, so that an image past the limits costs only its header.
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(file.path().c_str(), "rb"),
                                                     std::fclose);
  if (!stream && errno == ENOMEM) throw std::bad_alloc();
  if (!stream) throw Error("reading the file failed");
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = throw_error;
  errors.emit_message = throw_if_pixels_are_lost;
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> destroyer(
      &jpeg, jpeg_destroy_decompress);
  jpeg_create_decompress(&jpeg);
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg.progress = &progress;

  jpeg_stdio_src(&jpeg, stream.get());
  jpeg_save_markers(&jpeg, kMetadataMarker, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  check_size(jpeg.image_width, jpeg.image_height);
  // libjpeg gives grey, CMYK or RGB, unless it knows no colour space for the file.
  PixelFormat format = PixelFormat::rgb;
  if (jpeg.out_color_space == JCS_GRAYSCALE) format = PixelFormat::grey;
  if (jpeg.out_color_space == JCS_CMYK) format = PixelFormat::inverted_cmyk;
  if (format == PixelFormat::rgb) jpeg.out_color_space = JCS_RGB;

  // The scale of Pillow's draft().
  const std::size_t most = std::min(jpeg.image_width, jpeg.image_height) / least_side;
  jpeg.scale_num = 1;
  jpeg.scale_denom = static_cast<unsigned>(std::bit_floor(std::clamp<std::size_t>(most, 1, 8)));

  const int orientation = orientation_in(metadata_of(jpeg));

  jpeg_start_decompress(&jpeg);
  Decoded decoded{Bitmap(jpeg.output_width, jpeg.output_height, format), orientation};
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW line = decoded.pixels.at(0, jpeg.output_scanline);
    jpeg_read_scanlines(&jpeg, &line, 1);
  }
  return decoded;
}

}  // namespace extattn::image
