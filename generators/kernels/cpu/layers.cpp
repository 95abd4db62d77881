// The kernels that move matrices, and the layers around attention that are no product.
#include <type_traits>

#include "generators/algorithm/half_floats.h"
#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {
namespace {

// It keeps every bit, so it serves any 32-bit words.
class Transpose : public Kernel<Transpose> {
 public:
  In<2> matrix{"matrix"};
  Out<2> transposed{"transposed"};

  void generate() {
    algorithm::Transpose stages = algorithm::transpose(matrix, matrix.height());
    transposed = stages.transposed;
    start_at_zero(matrix, transposed);
    place(stages);
  }
};

// Between rows of floats and of their bits in bf16 or fp16.
template <typename From, typename To>
class Convert : public BlockKernel<Convert<From, To>> {
 public:
  In<2, From> from{"from"};  // `vectors` counts the columns
  Count from_stride{"from_stride"};
  Count to_stride{"to_stride"};
  GeneratorInput<bool> is_bfloat{"is_bfloat"};
  Out<2, To> to{"to"};

  void generate() {
    const auto convert =
        std::is_same_v<To, float> ? algorithm::widened_half : algorithm::rounded_to_half;
    to(column, row) = convert(from(column, row), is_bfloat);
    this->lay_out(from, {{this->vectors, 1}, {this->rows, from_stride}});
    this->lay_out(to, {{this->vectors, 1}, {this->rows, to_stride}});
    this->blocks().convert(to, is_bfloat);
    this->finish();
  }
};
using FromHalves = Convert<uint16_t, float>;
using ToHalves = Convert<float, uint16_t>;

class Turn : public Kernel<Turn> {
 public:
  In<2> matrix{"matrix"};
  GeneratorInput<float> scale{"scale"};
  Out<2> turned{"turned"};  // a whole number of vectors wide

  void generate() {
    algorithm::Transpose stages = algorithm::turn(matrix, matrix.height(), scale);
    turned = stages.transposed;
    start_at_zero(matrix, turned);
    turned.dim(0).set_extent(turned.width() / lanes() * lanes());
    place(stages);
  }
};

class Rotate : public Kernel<Rotate> {
 public:
  In<3> matrix{"matrix"};  // (column, part, row): eight parts, each at least a vector wide
  Out<3> rotated{"rotated"};

  void generate() {
    algorithm::Rotate stages(matrix, 8);
    rotated = stages.rotated;
    start_at_zero(matrix, rotated);
    place(stages);
  }
};

class LayerNorm : public Kernel<LayerNorm> {
 public:
  In<2> x{"x"};  // (channel, token)
  In<1> gain{"gain"};
  In<1> bias{"bias"};
  GeneratorInput<float> eps{"eps"};
  Out<2> y{"y"};

  void generate() {
    algorithm::LayerNorm stages(x, gain, bias, eps, x.width(), x.height());
    y = stages.y;
    start_at_zero(x, gain, bias, y);
    place(stages);
  }
};

class Silu : public BlockKernel<Silu> {
 public:
  In<2> x{"x"};  // `vectors` counts the columns
  Count stride{"stride"};
  Out<2> y{"y"};  // as x, and may be the same memory

  void generate() {
    y(column, row) = algorithm::silu(x(column, row));
    lay_out(x, {{vectors, 1}, {rows, stride}});
    lay_out(y, {{vectors, 1}, {rows, stride}});
    blocks().along_columns(y);
    finish();
  }
};

class MeanPool : public Kernel<MeanPool> {
 public:
  In<2> x{"x"};  // (channel, token)
  Out<1> y{"y"};

  void generate() {
    algorithm::MeanPool stages(x, x.height());
    y = stages.y;
    start_at_zero(x, y);
    place(stages);
  }
};

class Softmax : public Kernel<Softmax> {
 public:
  In<1> logits{"logits"};
  Out<1, double> odds{"odds"};
  Out<1, double> probabilities{"probabilities"};  // may be the same memory as odds

  void generate() {
    algorithm::Softmax stages(logits, logits.width());
    odds = stages.odds;
    probabilities = stages.probabilities;
    start_at_zero(logits, odds, probabilities);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::Transpose, transpose)
HALIDE_REGISTER_GENERATOR(extattn::kernels::FromHalves, from_halves)
HALIDE_REGISTER_GENERATOR(extattn::kernels::ToHalves, to_halves)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Turn, turn)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Rotate, rotate)
HALIDE_REGISTER_GENERATOR(extattn::kernels::LayerNorm, layer_norm)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Silu, silu)
HALIDE_REGISTER_GENERATOR(extattn::kernels::MeanPool, mean_pool)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Softmax, softmax)
