#pragma once

#include <string>

#include "pipelines/image/orientation.h"
#include "pipelines/input_file.h"

namespace extattn::image {

struct PngChunks {
  Metadata metadata;
  std::string transparency;
};

// Looks before and after the pixels. libpng cannot: it needs the file's last chunk, which is often
// missing, and it inflates either all of the text or none.
PngChunks read_png_chunks(InputFile& file);

}  // namespace extattn::image
