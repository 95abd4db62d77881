// The kernels that only a classifier's network calls. They take plain pointers.
#include "generators/schedules/network.h"

#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::line;
using algorithm::WinogradTransform;
namespace network = schedules::network;

template <typename Derived>
class NetworkKernel : public BlockKernel<Derived> {
 protected:
  // As (column, pixel of a line, vector, line).
  template <typename Buffer>
  void as_image(Buffer& buffer, const Expr& width, const Expr& height, const Expr& pixel_stride,
                const Expr& line_stride) {
    const int lanes = this->lanes();
    this->lay_out(
        buffer, {{lanes, 1}, {width, pixel_stride}, {this->vectors, lanes}, {height, line_stride}});
  }

  // Here `vectors` counts the columns.
  template <typename Buffer>
  void as_rows(Buffer& buffer, const Expr& stride) {
    this->lay_out(buffer, {{this->vectors, 1}, {this->rows, stride}});
  }

  template <typename... Buffers>
  void for_each_tap(const Expr& taps, Buffers&... buffers) {
    (this->lay_out(buffers, {{taps, 1}, {this->rows, taps}}), ...);
  }

  void finish() { this->get_pipeline().add_custom_lowering_pass(new schedules::PlainPointers); }
};

// It makes `lines` lines of `rows` pixels.
class Depthwise : public NetworkKernel<Depthwise> {
 public:
  Halide::GeneratorParam<int> side{"side", 3};
  Halide::GeneratorParam<int> stride{"stride", 1};

  Count lines{"lines"};
  In<1> pixels{"pixels"};
  In<2, int32_t> places{"places"};  // where each pixel of the padded image starts, for whole runs
  Count places_stride{"places_stride"};
  In<4> filters{"filters"};  // (column, x, y, vector)
  In<2> bias{"bias"};
  Count activation{"activation"};
  Count pixel_stride{"pixel_stride"};
  Count line_stride{"line_stride"};
  Out<4> y{"y"};

  void generate() {
    const auto padded = [&](const Expr& across, const Expr& down) {
      return pixels(algorithm::index_from(places(across, down)) + (vector * lanes()) + column);
    };
    const algorithm::Affine stages =
        algorithm::depthwise(padded, filters, bias(column, vector), side, stride,
                             {0.0F, Halide::Internal::const_false(), activation});
    y = stages.y;
    const int taps = side;
    lay_out(pixels, {{1, 1}});
    lay_out(places, {{1, 1}, {1, places_stride}});
    lay_out(filters,
            {{lanes(), 1}, {taps, lanes()}, {taps, taps * lanes()}, {1, taps * taps * lanes()}});
    for_each_token(bias);
    as_image(y, rows, lines, pixel_stride, line_stride);
    network::depthwise(stages);
    finish();
  }
};

// One tile of an image that is `rows` pixels wide.
class WinogradInput : public NetworkKernel<WinogradInput> {
 public:
  Halide::GeneratorParam<int> tile_side{"tile_side", winograd::kLargeTile};

  Count lines{"lines"};
  In<4> image{"image"};
  Count pixel_stride{"pixel_stride"};
  Count line_stride{"line_stride"};
  Count left{"left"};
  Count top{"top"};
  Count term_stride{"term_stride"};
  Count term_line_stride{"term_line_stride"};
  Out<4> terms{"terms"};

  void generate() {
    const Expr across = Halide::clamp(left + row, 0, rows - 1);
    const Expr down = Halide::clamp(top + line, 0, lines - 1);
    const Func tile = define("tile", {column, row, vector, line},
                             Halide::select(across == left + row && down == top + line,
                                            image(column, across, vector, down), 0.0F));
    const WinogradTransform stages(tile, tile_side, WinogradTransform::of_input);
    terms(tile.args()) = stages.along;
    as_image(image, rows, lines, pixel_stride, line_stride);
    as_image(terms, stages.side, stages.side, term_stride, term_line_stride);
    network::winograd(stages, terms);
    finish();
  }
};

// As much of one tile as lies in the image: `lines` lines of `rows` pixels.
class WinogradOutput : public NetworkKernel<WinogradOutput> {
 public:
  Halide::GeneratorParam<int> tile_side{"tile_side", winograd::kLargeTile};

  Count lines{"lines"};
  In<4> products{"products"};
  Count product_stride{"product_stride"};
  Count product_line_stride{"product_line_stride"};
  In<2> bias{"bias"};
  In<4> residual{"residual"};  // as y, and may be the same memory
  GeneratorInput<bool> has_residual{"has_residual"};
  Count activation{"activation"};
  Count pixel_stride{"pixel_stride"};
  Count line_stride{"line_stride"};
  Out<4> y{"y"};

  void generate() {
    const algorithm::Vars axes{column, row, vector, line};
    const WinogradTransform stages(algorithm::with_axes(products, axes), tile_side,
                                   WinogradTransform::of_products);
    const algorithm::Epilogue epilogue{residual(axes), has_residual, activation};
    y(axes) = epilogue(stages.along + bias(column, vector));
    as_image(products, stages.given_side, stages.given_side, product_stride, product_line_stride);
    for_each_token(bias);
    as_image(residual, rows, lines, pixel_stride, line_stride);
    as_image(y, rows, lines, pixel_stride, line_stride);
    network::winograd(stages, y);
    schedules::for_each_epilogue(y, epilogue);
    finish();
  }
};

template <typename Derived>
class TapKernel : public NetworkKernel<Derived> {
 public:
  In<2> x{"x"};
  Count x_stride{"x_stride"};
  Count taps{"taps"};
  In<2, int32_t> sources{"sources"};
  Count y_stride{"y_stride"};

 protected:
  void shape(Out<2>& y) {
    this->as_rows(x, x_stride);
    this->as_rows(y, y_stride);
    this->for_each_tap(taps, sources);
  }
};

class BlendRows : public TapKernel<BlendRows> {
 public:
  In<2> shares{"shares"};
  In<2> residual{"residual"};  // as y, and may be the same memory
  GeneratorInput<bool> has_residual{"has_residual"};
  Count activation{"activation"};
  Out<2> y{"y"};

  void generate() {
    const algorithm::Affine stages = algorithm::blend_rows(
        x, sources, shares, taps, {residual(column, row), has_residual, activation});
    y = stages.y;
    shape(y);
    as_rows(residual, y_stride);
    for_each_tap(taps, shares);
    network::along_rows(stages.y, stages.product, lanes());
    schedules::for_each_epilogue(stages.y, stages.epilogue);
    finish();
  }
};

class MaxRows : public TapKernel<MaxRows> {
 public:
  Out<2> y{"y"};

  void generate() {
    const algorithm::MaxOfRows stages(x, sources, taps);
    y = stages.y;
    shape(y);
    network::along_rows(stages.y, stages.peak, lanes());
    finish();
  }
};

class Excite : public NetworkKernel<Excite> {
 public:
  In<2> x{"x"};
  Count stride{"stride"};
  In<1> gate{"gate"};
  Out<2> y{"y"};  // as x, and may be the same memory

  void generate() {
    const algorithm::Excite stages(x, gate);
    y = stages.y;
    as_rows(x, stride);
    as_rows(y, stride);
    lay_out(gate, {{vectors, 1}});
    network::along_rows(stages.y, lanes());
    finish();
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::Depthwise, depthwise_3x3)
HALIDE_REGISTER_GENERATOR_ALIAS(depthwise_3x3_strided, depthwise_3x3, {{"stride", "2"}})
HALIDE_REGISTER_GENERATOR_ALIAS(depthwise_5x5, depthwise_3x3, {{"side", "5"}})
HALIDE_REGISTER_GENERATOR_ALIAS(depthwise_5x5_strided, depthwise_3x3,
                                {{"side", "5"}, {"stride", "2"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::WinogradInput, winograd_input)
HALIDE_REGISTER_GENERATOR(extattn::kernels::WinogradOutput, winograd_output)
HALIDE_REGISTER_GENERATOR_ALIAS(small_winograd_input, winograd_input,
                                {{"tile_side", std::to_string(extattn::winograd::kSmallTile)}})
HALIDE_REGISTER_GENERATOR_ALIAS(small_winograd_output, winograd_output,
                                {{"tile_side", std::to_string(extattn::winograd::kSmallTile)}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::BlendRows, blend_rows)
HALIDE_REGISTER_GENERATOR(extattn::kernels::MaxRows, max_rows)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Excite, excite)
