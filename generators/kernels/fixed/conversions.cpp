// The kernels that move matrices, and change their type or range.
#include "generators/kernels/fixed/kernel.h"

namespace extattn::kernels::fixed {
namespace {

// Any number of rows, with no padding.
template <typename Element>
class Copy : public Kernel<Copy<Element>> {
 public:
  In<2, Element> from{"from"};
  Out<2, Element> copied{"copied"};

  void generate() {
    const algorithm::fixed::Copy stages(from);
    copied = stages.copied;
    start_at_zero(from, copied);
    this->place(stages);
  }
};

// Any number of rows.
class Transpose : public Kernel<Transpose> {
 public:
  Values<2> values{"values"};
  Results<2> transposed{"transposed"};

  void generate() {
    const algorithm::Transpose stages = algorithm::transpose(values, values.height());
    transposed = stages.transposed;
    start_at_zero(values, transposed);
    place(stages);
  }
};

class FromFloats : public Kernel<FromFloats> {
 public:
  Values<2> bits{"bits"};
  Out<1> range{"range"};
  Results<2> values{"values"};

  void generate() {
    const steps::FromFloats stages(with_axes(bits), bits.width());
    range = stages.range;
    values = stages.values;
    start_at_zero(bits, range, values);
    align(bits, values);
    place(stages);
  }
};

class ToFloats : public Kernel<ToFloats> {
 public:
  Values<2> values{"values"};
  In<1> range{"range"};
  Results<2> bits{"bits"};

  void generate() {
    bits(column, row) = steps::float_bits(values(column, row), range(row));
    start_at_zero(values, range, bits);
    align(values, bits);
    hexagon().sweep(bits);
  }
};

class FromBytes : public Kernel<FromBytes> {
 public:
  In<2, uint8_t> bytes{"bytes"};
  GeneratorInput<int32_t> zero{"zero"};
  Results<2> values{"values"};

  void generate() {
    values(column, row) = steps::from_byte(bytes(column, row), zero);
    start_at_zero(bytes, values);
    align(bytes, values);
    hexagon().sweep(values);
  }
};

template <typename Element>
class Quantise : public Kernel<Quantise<Element>> {
 public:
  Values<2> values{"values"};
  In<1> range{"range"};
  GeneratorInput<float> inverse_step{"inverse_step"};
  GeneratorInput<int32_t> zero{"zero"};
  Out<2, Element> y{"y"};

  void generate() {
    const steps::Quantised stages(Halide::type_of<Element>(), values(column, row), range(row),
                                  inverse_step, zero);
    y = stages.values;
    start_at_zero(values, range, y);
    this->align(values, y);
    this->place(stages);
  }
};

// Row r keeps the columns that are at most `window` from r - `offset`, and the others become logits
// that take no part. It leaves the columns past the last as they were. For `whole_rows` of an
// aligned matrix it does neither.
class Rescale : public Kernel<Rescale> {
 public:
  Halide::GeneratorParam<bool> whole_rows{"whole_rows", false};

  Values<2> values{"values"};
  In<1> range{"range"};
  GeneratorInput<float> new_range{"new_range"};
  GeneratorInput<int32_t> offset{"offset"};
  GeneratorInput<int32_t> window{"window"};
  Values<2> before{"before"};  // the same memory as the result
  Results<2> rescaled{"rescaled"};

  void generate() {
    steps::RowWise stages;
    const Expr moved = steps::rescaled(stages, values(column, row), range(row), new_range);
    const Expr in_part =
        Halide::select(column < values.width(), steps::banded(moved, offset + column - row, window),
                       before(column, row));
    rescaled(column, row) = whole_rows ? moved : in_part;
    if (whole_rows) align(values, rescaled);
    start_at_zero(values, range, before, rescaled);
    stages.matrices = {rescaled};
    place(stages);
  }
};

class Add : public Kernel<Add> {
 public:
  Values<2> a{"a"};
  In<1> a_range{"a_range"};
  Values<2> b{"b"};
  In<1> b_range{"b_range"};
  Out<1> range{"range"};  // not the same memory as either
  Results<2> values{"values"};

  void generate() {
    const steps::Add stages(with_axes(a), a_range, with_axes(b), b_range(row));
    range = stages.range;
    values = stages.values;
    start_at_zero(a, a_range, b, b_range, range, values);
    align(a, values);
    place(stages);
  }
};

// x is the whole sample, in one range.
class SplitFrequencies : public Kernel<SplitFrequencies> {
 public:
  Values<2> x{"x"};
  GeneratorInput<int32_t> first{"first"};
  GeneratorInput<int32_t> over{"over"};
  GeneratorInput<int32_t> grid_width{"grid_width"};
  Results<2> low{"low"};
  Results<2> high{"high"};

  void generate() {
    const algorithm::SplitFrequencies stages(with_axes(x), x.width(), x.height(), first, over,
                                             grid_width);
    low = stages.low;
    high = stages.high;
    start_at_zero(x, low, high);
    align(x, low, high);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels::fixed

namespace fixed = extattn::kernels::fixed;
HALIDE_REGISTER_GENERATOR(fixed::Copy<uint8_t>, copy)
HALIDE_REGISTER_GENERATOR(fixed::Copy<uint64_t>, copy_double_words)
HALIDE_REGISTER_GENERATOR(fixed::Transpose, transpose)
HALIDE_REGISTER_GENERATOR(fixed::FromFloats, from_floats)
HALIDE_REGISTER_GENERATOR(fixed::ToFloats, to_floats)
HALIDE_REGISTER_GENERATOR(fixed::FromBytes, from_bytes)
HALIDE_REGISTER_GENERATOR(fixed::Quantise<uint8_t>, to_8_bits)
HALIDE_REGISTER_GENERATOR(fixed::Quantise<uint16_t>, to_16_bits)
HALIDE_REGISTER_GENERATOR(fixed::Rescale, rescale)
HALIDE_REGISTER_GENERATOR_ALIAS(rescale_whole_rows, rescale, {{"whole_rows", "true"}})
HALIDE_REGISTER_GENERATOR(fixed::Add, add)
HALIDE_REGISTER_GENERATOR(fixed::SplitFrequencies, split_frequencies)
