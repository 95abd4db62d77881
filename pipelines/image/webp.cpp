#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <string>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

constexpr const char* kDamagedWebp = "the WebP is truncated or damaged";
constexpr std::size_t kHeaderBytes = 30;
constexpr std::size_t kMaxFileBytes = INT32_MAX;

void require(VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) throw Error(kDamagedWebp);
}

WebPData data_of(const std::string& bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

WebPBitstreamFeatures features_of(const std::string& bytes) {
  WebPBitstreamFeatures features{};
  require(WebPGetFeatures(data_of(bytes).bytes, bytes.size(), &features));
  return features;
}

std::string chunk_named(const char* name, const WebPDemuxer& container) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(&container, name, 1, &found) == 0) return {};
  return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
}

}  // namespace

Decoded decode_webp(InputFile& file) {
  const WebPBitstreamFeatures header = features_of(file.read_text(0, kHeaderBytes));
  check_size(header.width, header.height);
  if (file.size() > kMaxFileBytes) throw Error("the file is past the limit of 2 GiB");
  const std::string bytes = file.read_text(0, file.size());
  const WebPData data = data_of(bytes);
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> container(WebPDemux(&data),
                                                                           WebPDemuxDelete);
  // A still image is one frame that covers its canvas.
  WebPIterator frame{};
  if (!container || WebPDemuxGetFrame(container.get(), 1, &frame) == 0) throw Error(kDamagedWebp);

  const bool has_alpha = features_of(bytes).has_alpha != 0;
  Bitmap pixels(header.width, header.height, has_alpha ? PixelFormat::rgba : PixelFormat::rgbx);
  if (frame.width < header.width || frame.height < header.height) pixels.fill({});
  WebPDecoderConfig config{};
  WebPInitDecoderConfig(&config);
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  std::uint8_t* const corner = pixels.at(frame.x_offset, frame.y_offset);
  const std::uint8_t* const end = pixels.at(0, 0) + (pixels.line_bytes() * pixels.height());
  config.output.u.RGBA = {corner, static_cast<int>(pixels.line_bytes()),
                          static_cast<std::size_t>(end - corner)};
  require(WebPDecode(frame.fragment.bytes, frame.fragment.size, &config));
  return {std::move(pixels),
          orientation_in({chunk_named("EXIF", *container), chunk_named("XMP ", *container)})};
}

}  // namespace extattn::image
