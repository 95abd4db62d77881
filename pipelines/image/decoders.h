// One decoder for each format. Each gives the pixels that Pillow gives, of an animation's first
// frame, and throws if the file has lost any of them.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "pipelines/image/bitmap.h"
#include "pipelines/image/orientation.h"
#include "pipelines/input_file.h"

namespace extattn::image {

struct Decoded {
  Bitmap pixels;
  int orientation = kUpright;
};

Decoded decode_avif(InputFile& file);
Decoded decode_bmp(InputFile& file);
Decoded decode_gif(InputFile& file);
Decoded decode_heic(InputFile& file);
Decoded decode_jpeg(const InputFile& file, std::size_t least_side);
Decoded decode_png(InputFile& file);
Decoded decode_tiff(InputFile& file);
Decoded decode_webp(InputFile& file);

// Owns what a C library has allocated. Null means that it ran out of memory.
template <typename Object, typename Free>
std::unique_ptr<Object, Free> owned(Object* object, Free free) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, free};
}

}  // namespace extattn::image
