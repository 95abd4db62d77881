#include "pipelines/image/read_image.h"

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"
#include "pipelines/input_file.h"

namespace extattn::image {
namespace {

using Decoder = std::function<Decoded(InputFile&)>;

// AVIF and HEIC share a container with each other and with video. Its first box lists brands.
Decoder decoder_for_brands(InputFile& file) {
  const std::string box = file.read_text(0, 256);
  const std::size_t size = std::min<std::size_t>(box.size(), static_cast<unsigned char>(box[3]));
  Decoder decoder = nullptr;
  for (std::size_t at = 8; at + 4 <= size; at += 4) {
    const std::string_view brand(&box[at], 4);
    if (brand == "avif" || brand == "avis") return decode_avif;
    for (const char* const heic :
         {"heic", "heix", "heim", "heis", "hevc", "hevx", "mif1", "msf1"}) {
      if (brand == heic) decoder = decode_heic;
    }
  }
  return decoder;
}

// Null for a file of no known format.
Decoder decoder_for(InputFile& file, std::size_t least_side) {
  using namespace std::string_view_literals;
  const std::string start = file.read_text(0, 18);
  if (start.starts_with("\xFF\xD8\xFF")) {
    return [=](const InputFile& jpeg) { return decode_jpeg(jpeg, least_side); };
  }
  if (start.starts_with("\x89PNG")) return decode_png;
  if (start.starts_with("RIFF") && start.find("WEBP", 8) == 8) return decode_webp;
  if (start.starts_with("GIF87a") || start.starts_with("GIF89a")) return decode_gif;
  if (start.find("ftyp", 4) == 4) return decoder_for_brands(file);
  // Text can begin with BM too, but has no zeros where a BMP's header length ends.
  if (start.starts_with("BM") && start.ends_with("\0\0"sv)) return decode_bmp;
  for (const auto signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(signature)) return decode_tiff;
  }
  return nullptr;
}

}  // namespace

Image read_image(const std::filesystem::path& path, std::size_t least_side) {
  InputFile file(path);
  const Decoder decode = decoder_for(file, least_side);
  if (decode == nullptr) throw Error("not a JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF image");
  Decoded decoded = decode(file);
  const auto owner =
      std::make_shared<const Bitmap>(upright(std::move(decoded.pixels), decoded.orientation));
  return {
      {{owner->at(0, 0), owner->line_bytes()}, owner->width(), owner->height(), owner->format()},
      owner};
}

bool starts_like_an_image(const std::filesystem::path& path) {
  try {
    InputFile file(path);
    return decoder_for(file, kInFull) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace extattn::image
