#include <libheif/heif.h>

#include <algorithm>
#include <string>

#include "pipelines/error.h"
#include "pipelines/image/codec_library.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

struct Libheif : CodecLibrary {
  // The first context loads libheif's plugins, which two threads must not do at once.
  Libheif() : CodecLibrary(EXTATTN_HEIF_SONAME, "HEIC") { heif_context_free(heif_context_alloc()); }

  EXTATTN_CODEC_FUNCTION(heif_context_alloc);
  EXTATTN_CODEC_FUNCTION(heif_context_free);
  EXTATTN_CODEC_FUNCTION(heif_context_get_primary_image_handle);
  EXTATTN_CODEC_FUNCTION(heif_context_read_from_file);
  EXTATTN_CODEC_FUNCTION(heif_decode_image);
  EXTATTN_CODEC_FUNCTION(heif_decoding_options_alloc);
  EXTATTN_CODEC_FUNCTION(heif_decoding_options_free);
  EXTATTN_CODEC_FUNCTION(heif_have_decoder_for_format);
  EXTATTN_CODEC_FUNCTION(heif_image_get_height);
  EXTATTN_CODEC_FUNCTION(heif_image_get_plane_readonly);
  EXTATTN_CODEC_FUNCTION(heif_image_get_width);
  EXTATTN_CODEC_FUNCTION(heif_image_handle_get_height);
  EXTATTN_CODEC_FUNCTION(heif_image_handle_get_width);
  EXTATTN_CODEC_FUNCTION(heif_image_handle_has_alpha_channel);
  EXTATTN_CODEC_FUNCTION(heif_image_handle_is_premultiplied_alpha);
  EXTATTN_CODEC_FUNCTION(heif_image_handle_release);
  EXTATTN_CODEC_FUNCTION(heif_image_release);
};

void require(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  std::string cause = error.message;
  cause.erase(std::min(cause.size(), cause.find('\n')));
  if (error.subcode == heif_suberror_Security_limit_exceeded) {
    throw Error("the HEIC is past the limit: " + cause);
  }
  if (error.code == heif_error_Memory_allocation_error) throw std::bad_alloc();
  if (error.code == heif_error_Unsupported_feature) throw Error("cannot decode the HEIC: " + cause);
  throw Error("the HEIC is truncated or damaged: " + cause);
}

}  // namespace

// libheif crops and turns the image as its container says, and EXIF only repeats that.
// NOLINTNEXTLINE(misc-const-correctness): every decoder has this signature.
Decoded decode_heic(InputFile& file) {
  static const Libheif heif;
  if (heif.heif_have_decoder_for_format(heif_compression_HEVC) == 0) {
    throw Error("reading HEIC needs libheif's HEVC decoder: install libheif-plugin-libde265",
                EXTATTN_UNSUPPORTED);
  }
  const auto context = owned(heif.heif_context_alloc(), heif.heif_context_free);
  require(heif.heif_context_read_from_file(context.get(), file.path().c_str(), nullptr));
  heif_image_handle* primary = nullptr;
  require(heif.heif_context_get_primary_image_handle(context.get(), &primary));
  const auto handle = owned(primary, heif.heif_image_handle_release);
  check_size(static_cast<unsigned>(heif.heif_image_handle_get_width(primary)),
             static_cast<unsigned>(heif.heif_image_handle_get_height(primary)));

  PixelFormat format = PixelFormat::rgb;
  if (heif.heif_image_handle_has_alpha_channel(primary) != 0) {
    const bool is_premultiplied = heif.heif_image_handle_is_premultiplied_alpha(primary) != 0;
    format = is_premultiplied ? PixelFormat::premultiplied_rgba : PixelFormat::rgba;
  }
  const auto options = owned(heif.heif_decoding_options_alloc(), heif.heif_decoding_options_free);
  options->convert_hdr_to_8bit = 1;
  heif_image* made = nullptr;
  require(heif.heif_decode_image(
      primary, &made, heif_colorspace_RGB,
      format == PixelFormat::rgb ? heif_chroma_interleaved_RGB : heif_chroma_interleaved_RGBA,
      options.get()));
  const auto image = owned(made, heif.heif_image_release);

  int stride = 0;
  const std::uint8_t* const lines =
      heif.heif_image_get_plane_readonly(made, heif_channel_interleaved, &stride);
  if (lines == nullptr) throw Error("the HEIC is truncated or damaged");
  Bitmap pixels(heif.heif_image_get_width(made, heif_channel_interleaved),
                heif.heif_image_get_height(made, heif_channel_interleaved), format);
  for (std::size_t y = 0; y < pixels.height(); ++y) {
    std::copy_n(lines + (y * stride), pixels.line_bytes(), pixels.at(0, y));
  }
  return {std::move(pixels)};
}

}  // namespace extattn::image
