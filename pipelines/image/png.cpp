#include <png.h>

#include <string>
#include <string_view>
#include <utility>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"
#include "pipelines/image/png_chunks.h"

namespace extattn::image {
namespace {

[[noreturn]] void throw_error(png_structp /*png*/, png_const_charp message) {
  if (std::string_view(message).ends_with(" memory")) throw std::bad_alloc();
  throw Error(std::string("cannot decode the PNG: ") + message);
}

void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

struct Cursor {
  InputFile* file;
  std::size_t offset = 0;
};

void read_next(png_structp png, png_bytep into, std::size_t count) {
  auto& [file, offset] = *static_cast<Cursor*>(png_get_io_ptr(png));
  if (count > file->size() - offset) throw Error("the PNG is truncated");
  file->read(std::exchange(offset, offset + count), into, count);
}

struct Reader {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_error, ignore_warning);
  png_infop info = png_create_info_struct(png);

  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
};

// libpng would drop a list of alphas that is longer than the palette, as some programs write it.
Palette palette_of(const Reader& reader, const std::string& alphas) {
  png_colorp colours = nullptr;
  int count = 0;
  png_get_PLTE(reader.png, reader.info, &colours, &count);
  Palette palette{};
  for (int index = 0; index < std::ssize(palette); ++index) {
    const png_color colour = index < count ? colours[index] : png_color{};
    const auto alpha = static_cast<png_byte>(index < std::ssize(alphas) ? alphas[index] : '\xFF');
    palette[index] = {colour.red, colour.green, colour.blue, alpha};
  }
  return palette;
}

// Each line begins with a byte for each pixel.
void look_up_colours(Bitmap& pixels, const Palette& palette) {
  for (std::size_t y = 0; y < pixels.height(); ++y) {
    const png_byte* const indices = pixels.at(0, y);
    for (std::size_t x = pixels.width(); x-- > 0;) pixels.set(x, y, palette[indices[x]]);
  }
}

}  // namespace

Decoded decode_png(InputFile& file) {
  Cursor cursor{&file};
  const Reader reader;
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &cursor, read_next);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // A damaged chunk could be the one that gives the transparency or the orientation.
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  // A small file's text and profile could inflate to gigabytes.
  constexpr std::string_view unread("zTXt\0iTXt\0tEXt\0iCCP\0sPLT\0", 25);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                              reinterpret_cast<png_const_bytep>(unread.data()), unread.size() / 5);
  png_read_info(png, info);
  const png_uint_32 width = png_get_image_width(png, info);
  const png_uint_32 height = png_get_image_height(png, info);
  check_size(width, height);
  const PngChunks chunks = read_png_chunks(file);

  const bool has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
  if (has_palette) {
    png_set_packing(png);
  } else {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
  }
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const bool has_alpha = has_palette || png_get_channels(png, info) == 4;
  Decoded decoded{Bitmap(width, height, has_alpha ? PixelFormat::rgba : PixelFormat::rgb),
                  orientation_in(chunks.metadata)};
  for (int pass = 0; pass < passes; ++pass) {
    for (png_uint_32 y = 0; y < height; ++y) png_read_row(png, decoded.pixels.at(0, y), nullptr);
  }
  if (has_palette) look_up_colours(decoded.pixels, palette_of(reader, chunks.transparency));
  return decoded;
}

}  // namespace extattn::image
