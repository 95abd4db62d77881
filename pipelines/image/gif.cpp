#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"

namespace extattn::image {
namespace {

using std::size_t;

[[noreturn]] void throw_error(int code) {
  if (code == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
  const char* const cause = GifErrorString(code);
  throw Error(std::string("the GIF is truncated or damaged: ") + (cause != nullptr ? cause : "?"));
}

void require(int result, const GifFileType& gif) {
  if (result == GIF_ERROR) throw_error(gif.Error);
}

auto open_gif(const InputFile& file) {
  int code = 0;
  GifFileType* const gif = DGifOpenFileName(file.path().c_str(), &code);
  if (gif == nullptr) throw_error(code);
  return owned(gif, [](GifFileType* opened) { DGifCloseFile(opened, nullptr); });
}

// Reads up to the first frame's pixels, and gives the index that is transparent in it.
int find_first_frame(GifFileType& gif) {
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
    const int result = DGifGetRecordType(&gif, &record);
    if (result == GIF_ERROR && gif.Error == D_GIF_ERR_WRONG_RECORD) continue;  // a stray byte
    require(result, gif);
    if (record == TERMINATE_RECORD_TYPE) throw_error(D_GIF_ERR_NO_IMAG_DSCR);
    if (record != EXTENSION_RECORD_TYPE) continue;
    int kind = 0;
    GifByteType* block = nullptr;
    require(DGifGetExtension(&gif, &kind, &block), gif);
    if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
      DGifExtensionToGCB(block[0], &block[1], &control);
    }
    while (block != nullptr) require(DGifGetExtensionNext(&gif, &block), gif);
  }
  require(DGifGetImageDesc(&gif), gif);
  return control.TransparentColor;
}

// giflib takes an LZW code that is not yet defined for the one being defined, and decodes noise.
// So a first pass checks that the codes are sound, and stand for enough pixels.
void check_codes(const InputFile& file) {
  const auto gif = open_gif(file);
  find_first_frame(*gif);
  int root_bits = 0;
  GifByteType* block = nullptr;
  require(DGifGetCode(gif.get(), &root_bits, &block), *gif);
  const int clear = 1 << root_bits;

  const auto codes = open_gif(file);
  find_first_frame(*codes);
  std::array<int, 4096> lengths{};
  lengths.fill(1);
  int next = clear + 2;
  int last_length = 0;
  for (auto left = std::int64_t{gif->Image.Width} * gif->Image.Height; left > 0;) {
    int code = 0;
    require(DGifGetLZCodes(codes.get(), &code), *codes);
    if (code == clear) {
      next = clear + 2;
      last_length = 0;
      continue;
    }
    if (last_length > 0 && next < std::ssize(lengths)) lengths[next++] = last_length + 1;
    if (code < 0 || code >= next) throw_error(D_GIF_ERR_IMAGE_DEFECT);
    last_length = lengths[code];
    left -= last_length;
  }
}

// With no colour map, an index is a level of grey. One past the map's end is black.
Palette palette_of(const GifFileType& gif, int transparent) {
  const ColorMapObject* map = gif.Image.ColorMap != nullptr ? gif.Image.ColorMap : gif.SColorMap;
  Palette palette{};
  for (int index = 0; index < std::ssize(palette); ++index) {
    const auto grey = static_cast<GifByteType>(map == nullptr ? index : 0);
    const GifColorType colour = map != nullptr && index < map->ColorCount
                                    ? map->Colors[index]
                                    : GifColorType{grey, grey, grey};
    const std::uint8_t alpha = index == transparent ? 0 : 255;
    palette[index] = {colour.Red, colour.Green, colour.Blue, alpha};
  }
  return palette;
}

struct Pass {
  size_t first;
  size_t step;
};

}  // namespace

// NOLINTNEXTLINE(misc-const-correctness): every decoder has this signature.
Decoded decode_gif(InputFile& file) {
  const auto gif = open_gif(file);
  const int transparent = find_first_frame(*gif);
  const Palette palette = palette_of(*gif, transparent);

  // The frame may cover only part of the screen, or reach past it.
  const GifImageDesc& frame = gif->Image;
  Bitmap pixels(std::max(gif->SWidth, frame.Left + frame.Width),
                std::max(gif->SHeight, frame.Top + frame.Height), PixelFormat::rgba);
  if (frame.Width == 0 || frame.Height == 0) throw_error(D_GIF_ERR_IMAGE_DEFECT);
  check_codes(file);
  std::vector<GifPixelType> line(frame.Width);
  const auto rows = static_cast<size_t>(frame.Height);
  if (line.size() < pixels.width() || rows < pixels.height()) {
    pixels.fill(palette[std::max(transparent, 0)]);
  }
  const auto passes = frame.Interlace ? std::vector<Pass>{{0, 8}, {4, 8}, {2, 4}, {1, 2}}
                                      : std::vector<Pass>{{0, 1}};
  for (const auto [first, step] : passes) {
    for (size_t y = first; y < rows; y += step) {
      // The codes are all there, so a read can fail only on what should follow the last.
      const int result = DGifGetLine(gif.get(), line.data(), frame.Width);
      if (gif->Error != D_GIF_ERR_READ_FAILED) require(result, *gif);
      for (size_t x = 0; x < line.size(); ++x) {
        pixels.set(frame.Left + x, frame.Top + y, palette[line[x]]);
      }
    }
  }
  return {std::move(pixels)};
}

}  // namespace extattn::image
