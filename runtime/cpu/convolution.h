#pragma once

#include <cstdint>

#include "runtime/common/convolution_shape.h"
#include "runtime/cpu/linear.h"

namespace extattn::runtime {

// A product whose rows are the image's patches, read where they lie.
class Convolution {
 public:
  // The image's pixels are `pixel_stride` apart. weights is [out_channels, in_channels, kernel,
  // kernel], as torch.nn.Conv2d stores it. No value of the image is below `least_input`.
  [[nodiscard]] Status init(const Cpu& cpu, const ConvolutionShape& shape, size_t pixel_stride,
                            const float* weights, const float* bias, float least_input = kNoBound);

  void pad_outputs_within(size_t stride) { linear_.pad_outputs_within(stride); }

  [[nodiscard]] const ConvolutionShape& shape() const { return shape_; }
  [[nodiscard]] size_t workspace_bytes() const;

  // Each output pixel is a row of `to`.
  void run(const float* image, const Destination& to, void* workspace, const Team& team) const;

 private:
  [[nodiscard]] size_t values() const { return shape_.height * shape_.width * shape_.in_channels; }
  [[nodiscard]] size_t padded_line() const {
    return shape_.padded(shape_.width) * shape_.in_channels;
  }
  struct Scratch {
    float* dense;
    Word* quantised;
    Word* padded;
    float* terms;
  };
  Scratch take_scratch(Arena& arena) const;

  // The padded image, in the product's numbers, which are each a Value.
  template <typename Value>
  [[nodiscard]] Word* prepare(const float* floats, const Scratch& scratch) const;

  ConvolutionShape shape_{};
  size_t pixel_stride_ = 0;
  OwnedLinear linear_;
  Owned<std::int32_t> corners_;  // the value at which each output pixel's patch starts
};

}  // namespace extattn::runtime
