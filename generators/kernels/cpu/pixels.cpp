// The kernels that prepare an image.
#include <cstdint>

#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {
namespace {

class FilterAlongX : public Kernel<FilterAlongX> {
 public:
  In<3, uint8_t> image{"image"};  // (colour, x, y)
  In<1, int32_t> starts{"starts"};
  In<3, int32_t> weights{"weights"};  // (colour, tap, x), the same for each colour
  Out<3, uint8_t> filtered{"filtered"};

  void generate() {
    const Expr taps = weights.height() / kFilterTapGroup * kFilterTapGroup;
    algorithm::FilterAlongX stages(image, starts, weights, taps);
    filtered = stages.filtered;
    start_at_zero(image, starts, weights, filtered);
    make_dense(image, kColours);
    make_dense(weights, kColours);
    make_dense(filtered, kColours);
    place(stages);
  }
};

class FilterAlongY : public Kernel<FilterAlongY> {
 public:
  In<2, uint8_t> image{"image"};  // (byte, y)
  In<1, int32_t> starts{"starts"};
  In<2, int32_t> weights{"weights"};  // (tap, y)
  Out<2, uint8_t> filtered{"filtered"};

  void generate() {
    algorithm::FilterAlongY stages(image, starts, weights, weights.width());
    filtered = stages.filtered;
    start_at_zero(image, starts, weights, filtered);
    place(stages);
  }
};

class Standardise : public Kernel<Standardise> {
 public:
  In<2, uint8_t> pixels{"pixels"};  // (colour, pixel)
  In<1> mean{"mean"};
  In<1> deviation{"deviation"};
  Out<2> y{"y"};

  void generate() {
    algorithm::Standardise stages(pixels, mean, deviation);
    y = stages.y;
    start_at_zero(pixels, mean, deviation, y);
    make_dense(pixels, kColours);
    make_dense(y, kColours);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::FilterAlongX, filter_along_x)
HALIDE_REGISTER_GENERATOR(extattn::kernels::FilterAlongY, filter_along_y)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Standardise, standardise)
