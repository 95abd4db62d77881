#pragma once

#include <algorithm>

#include "generators/plan/constants.h"
#include "runtime/common/error.h"
#include "runtime/common/sizes.h"

namespace extattn::runtime {

// A square kernel over a channels-last image of a fixed size.
struct ConvolutionShape {
  size_t height;
  size_t width;
  size_t in_channels;
  size_t out_channels;
  size_t kernel;
  size_t stride;
  size_t padding;

  [[nodiscard]] size_t padded(size_t side) const { return side + (2 * padding); }
  [[nodiscard]] size_t out_height() const { return ((padded(height) - kernel) / stride) + 1; }
  [[nodiscard]] size_t out_width() const { return ((padded(width) - kernel) / stride) + 1; }
  [[nodiscard]] size_t out_pixels() const { return out_height() * out_width(); }

  [[nodiscard]] Status check() const {
    for (const size_t size : {height, width, in_channels, out_channels, kernel, stride}) {
      EXTATTN_TRY(check_width("each size of a convolution", size));
    }
    if (padding >= kernel || kernel > padded(std::min(height, width))) {
      return fail(EXTATTN_INVALID_ARGUMENT,
                  "a kernel of %zu with padding %zu does not fit an image of %zu x %zu", kernel,
                  padding, width, height);
    }
    if (saturating_multiply(padded(height) * padded(width), in_channels) > kMaxTableIndex) {
      return fail(EXTATTN_UNSUPPORTED, "a convolution's input must hold at most %d values",
                  kMaxTableIndex);
    }
    return EXTATTN_OK;
  }
};

}  // namespace extattn::runtime
