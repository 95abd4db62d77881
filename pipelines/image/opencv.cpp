// WebP and BMP.
#include <webp/demux.h>

#include <memory>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <string>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

[[noreturn]] void throw_damaged(const std::string& format) {
  throw Error("the " + format + " is truncated or damaged");
}

Decoded decode_with_opencv(Bytes bytes, const std::string& format) {
  cv::Mat pixels;
  try {
    pixels = cv::imdecode({bytes.data(), static_cast<int>(bytes.size())}, cv::IMREAD_UNCHANGED);
  } catch (const cv::Exception&) {
    throw_damaged(format);
  }
  if (pixels.empty()) throw_damaged(format);
  check_size(pixels.cols, pixels.rows);
  if (pixels.channels() == 4) {
    cv::cvtColor(pixels, pixels, cv::COLOR_BGRA2RGBA);
    return {pixels, Colours::rgba};
  }
  cv::cvtColor(pixels, pixels, pixels.channels() == 1 ? cv::COLOR_GRAY2RGB : cv::COLOR_BGR2RGB);
  return {pixels, Colours::rgb};
}

}  // namespace

Decoded decode_webp(InputFile& file) {
  const auto bytes = read_bytes(file);
  // OpenCV does not look at a WebP's EXIF.
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> container(WebPDemux(&data),
                                                                           WebPDemuxDelete);
  if (!container) throw_damaged("WebP");
  if ((WebPDemuxGetI(container.get(), WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG) != 0) {
    throw Error("an animated WebP is not supported");
  }
  Decoded decoded = decode_with_opencv(bytes, "WebP");
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(container.get(), "EXIF", 1, &exif) != 0) {
    decoded.orientation = exif_orientation({exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return decoded;
}

Decoded decode_bmp(InputFile& file) {
  Decoded decoded = decode_with_opencv(read_bytes(file), "BMP");
  // Many programs write a fourth byte of zeros that is not meant as alpha.
  if (decoded.colours == Colours::rgba && cv::sum(decoded.pixels)[3] == 0) {
    decoded.colours = Colours::rgbx;
  }
  return decoded;
}

}  // namespace extattn::image
