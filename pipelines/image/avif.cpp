#include <avif/avif.h>

#include <array>
#include <string>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/image/codec_library.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

struct Libavif : CodecLibrary {
  Libavif() : CodecLibrary(EXTATTN_AVIF_SONAME, "AVIF") {}

  EXTATTN_CODEC_FUNCTION(avifCodecName);
  EXTATTN_CODEC_FUNCTION(avifDecoderCreate);
  EXTATTN_CODEC_FUNCTION(avifDecoderDestroy);
  EXTATTN_CODEC_FUNCTION(avifDecoderNextImage);
  EXTATTN_CODEC_FUNCTION(avifDecoderParse);
  EXTATTN_CODEC_FUNCTION(avifDecoderSetIOFile);
  EXTATTN_CODEC_FUNCTION(avifImageYUVToRGB);
  EXTATTN_CODEC_FUNCTION(avifRGBImageSetDefaults);
  EXTATTN_CODEC_FUNCTION(avifResultToString);
};

std::string_view text_of(const avifRWData& data) {
  return {reinterpret_cast<const char*>(data.data), data.size};
}

// The container turns the image, whatever its EXIF says.
int orientation_of(const avifImage& image) {
  // By quarter turns anticlockwise, which come first: not mirrored, top to bottom, left to right.
  constexpr std::array<std::array<int, 3>, 4> orientations{
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const auto [axis] = image.imir;  // the member's name depends on libavif's version
  const int turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle : 0;
  const int mirror = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis : 0;
  const int orientation = orientations.at(turns).at(mirror);
  if (orientation != kUpright || exif_orientation(text_of(image.exif))) return orientation;
  return xmp_orientation(text_of(image.xmp));
}

}  // namespace

// NOLINTNEXTLINE(misc-const-correctness): every decoder has this signature.
Decoded decode_avif(InputFile& file) {
  static const Libavif avif;
  const auto decoder = owned(avif.avifDecoderCreate(), avif.avifDecoderDestroy);
  const auto require = [&](avifResult result) {
    if (result == AVIF_RESULT_OK) return;
    const std::string_view detail = decoder->diag.error;
    const std::string cause = avif.avifResultToString(result);
    if (cause == "Out of memory") throw std::bad_alloc();
    if (result == AVIF_RESULT_NO_CODEC_AVAILABLE) {
      throw Error("reading AVIF needs a libavif with an AV1 decoder", EXTATTN_UNSUPPORTED);
    }
    if (detail.contains("too large")) {
      throw Error("the AVIF is past the limit of its size: " + std::string(detail));
    }
    throw Error("the AVIF is truncated or damaged: " + cause);
  };
  // libaom notices damage that some versions of dav1d decode to noise.
  if (avif.avifCodecName(AVIF_CODEC_CHOICE_AOM, AVIF_CODEC_FLAG_CAN_DECODE) != nullptr) {
    decoder->codecChoice = AVIF_CODEC_CHOICE_AOM;
  }
  // Encoders in wide use have broken these rules, and Pillow does not enforce them.
  decoder->strictFlags &= ~(AVIF_STRICT_PIXI_REQUIRED | AVIF_STRICT_CLAP_VALID);
  require(avif.avifDecoderSetIOFile(decoder.get(), file.path().c_str()));
  require(avif.avifDecoderParse(decoder.get()));
  check_size(decoder->image->width, decoder->image->height);
  require(avif.avifDecoderNextImage(decoder.get()));

  const avifImage& image = *decoder->image;
  const bool has_alpha = decoder->alphaPresent != 0;
  Decoded decoded{
      Bitmap(image.width, image.height, has_alpha ? PixelFormat::rgba : PixelFormat::rgb),
      orientation_of(image)};
  avifRGBImage rgb{};
  avif.avifRGBImageSetDefaults(&rgb, &image);
  rgb.depth = 8;
  rgb.format = has_alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.pixels = decoded.pixels.at(0, 0);
  rgb.rowBytes = decoded.pixels.line_bytes();
  require(avif.avifImageYUVToRGB(&image, &rgb));
  return decoded;
}

}  // namespace extattn::image
