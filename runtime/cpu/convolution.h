#pragma once

#include <cstdint>

#include "runtime/cpu/linear.h"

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

  [[nodiscard]] Status check() const;
  [[nodiscard]] size_t padded(size_t side) const { return side + (2 * padding); }
  [[nodiscard]] size_t out_height() const { return ((padded(height) - kernel) / stride) + 1; }
  [[nodiscard]] size_t out_width() const { return ((padded(width) - kernel) / stride) + 1; }
  [[nodiscard]] size_t out_pixels() const { return out_height() * out_width(); }
};

class Convolution {
 public:
  // weights is [out_channels, in_channels, kernel, kernel], as torch.nn.Conv2d stores it.
  [[nodiscard]] Status init(const Cpu& cpu, const ConvolutionShape& shape, const float* weights,
                            const float* bias);

  [[nodiscard]] const ConvolutionShape& shape() const { return shape_; }
  [[nodiscard]] size_t workspace_bytes() const;

  // Each output pixel is a row of `to`.
  void run(const float* image, const Destination& to, void* workspace, const Team& team) const;

 private:
  // Of a word. A pixel is a whole number of these.
  using Half = std::uint16_t;

  [[nodiscard]] size_t padded_line() const {
    return shape_.padded(shape_.width) * shape_.in_channels;
  }
  struct Scratch {
    Word* quantised;
    Word* padded;
    float* terms;
  };
  Scratch take_scratch(Arena& arena) const;

  // With one step for all `count` values, which must be whole words.
  void quantise(const float* values, size_t count, const Scratch& scratch) const;

  // The padded image, in the product's numbers.
  [[nodiscard]] Word* prepare(const float* floats, const Scratch& scratch) const;

  ConvolutionShape shape_{};
  OwnedLinear linear_;
  Half zero_ = 0;                // in the product's numbers
  Owned<std::int32_t> corners_;  // the word at which each output pixel's patch starts
};

}  // namespace extattn::runtime
