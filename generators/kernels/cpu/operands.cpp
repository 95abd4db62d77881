// The kernels that make blocks and the operands of products, and take blocks apart again.
#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::Quantise;
using algorithm::with_axes;
using schedules::Source;

// From rows of `rows` floats each.
class Gather : public BlockKernel<Gather> {
 public:
  In<2> x{"x"};
  Count x_stride{"x_stride"};
  Count lines{"lines"};
  Count stride{"stride"};
  Out<3> block{"block"};

  void generate() {
    const algorithm::Gather stages(x, lines, lanes());
    block = stages.block;
    lay_out(x, {{rows, 1}, {lines, x_stride}});
    as_block(block, stride, rows);
    blocks().apply(stages);
    finish();
  }
};

// The block's memory is padded to a whole vector's worth of rows.
class Scatter : public BlockKernel<Scatter> {
 public:
  In<3> block{"block"};
  Count stride{"stride"};
  Count lines{"lines"};
  Count y_stride{"y_stride"};
  Out<2> y{"y"};

  void generate() {
    algorithm::Transpose stages = algorithm::scatter(block, lanes());
    y = stages.transposed;
    as_block(block, stride, rows);
    lay_out(y, {{rows, 1}, {lines, y_stride}});
    target_schedule()->apply(stages);
    finish();
  }
};

// Between a block and a channels-first array, either way. It takes the first `columns` lanes.
class CopyLive : public BlockKernel<CopyLive> {
 public:
  Count columns{"columns"};
  In<2, int32_t> live{"live"};
  In<3> from{"from"};
  Count from_row_stride{"from_row_stride"};
  Count from_vector_stride{"from_vector_stride"};
  Count to_row_stride{"to_row_stride"};
  Count to_vector_stride{"to_vector_stride"};
  Out<3> to{"to"};

  void generate() {
    const algorithm::CopyLive stages(from, live(column, vector) > 0);
    const Expr width = Halide::clamp(columns, 1, lanes());
    to = stages.copied;
    for_each_token(live);
    lay_out(from, {{width, 1}, {rows, from_row_stride}, {vectors, from_vector_stride}});
    lay_out(to, {{width, 1}, {rows, to_row_stride}, {vectors, to_vector_stride}});
    blocks().apply(stages, columns);
    finish();
  }
};

// `rows` counts the floats of a line. The words come out dense, and may be the same memory as
// f32's.
template <typename Derived>
class Quantising : public BlockKernel<Derived> {
 public:
  Count stride{"stride"};  // of the floats
  Count words_stride{"words_stride"};

 protected:
  void give(const Quantise& stages, const Expr& depth, Source source, Out<3, uint32_t>& words,
            Out<2>& scale, Out<2>& offset) {
    const int group = this->number_type().group();
    words = stages.words;
    scale = stages.scale;
    offset = stages.offset;
    this->as_block(words, words_stride, (depth + group - 1) / group);
    this->for_each_token(scale, offset);
    this->blocks().apply(stages, source, group);
  }
};

// Weights or tokens from a block, or tokens from the rows that `quantises_rows` accepts.
class QuantiseLines : public Quantising<QuantiseLines> {
 public:
  Halide::GeneratorParam<bool> are_weights{"are_weights", false};
  Halide::GeneratorParam<bool> from_rows{"from_rows", false};

  In<3> x{"x"};
  Count lines{"lines"};  // if they are rows. For weights, the stride of the block's rows
  In<1> column_sizes{"column_sizes"};    // for tokens
  GeneratorInput<float> least{"least"};  // likewise
  Out<3, uint32_t> words{"words"};
  Out<2> scale{"scale"};
  Out<2> offset{"offset"};
  Out<2> size{"size"};

  void generate() {
    const Expr depth = from_rows ? rows / lanes() * lanes() : Expr(rows);
    const Func floats =
        from_rows
            ? algorithm::as_block(define("rows", {column, row}, x(column, row, 0)), lines, lanes())
            : with_axes(x, kBlock);
    const Quantise stages =
        are_weights ? Quantise::weights(floats, depth, number_type())
                    : Quantise::tokens(floats, depth, number_type(), column_sizes, least);
    size = stages.size;
    if (from_rows) {
      lay_out(x, {{rows, 1}, {lines, stride}, {1, 0}});
    } else {
      lay_out(x, {{lanes(), 1}, {rows, are_weights ? Expr(lines) : lanes()}, {vectors, stride}});
    }
    for_each_row(column_sizes);
    for_each_token(size);
    give(stages, depth, from_rows ? Source::rows : Source::block, words, scale, offset);
    finish();
  }
};

// External Attention's second pass on kept exps, up to the operand of its read-out.
class QuantiseAttention : public Quantising<QuantiseAttention> {
 public:
  Halide::GeneratorParam<bool> divides_rows{"divides_rows", false};

  In<3> exps{"exps"};
  In<1> peak{"peak"};  // of this chunk
  In<1> logsumexp{"logsumexp"};
  GeneratorInput<float> eps{"eps"};
  GeneratorInput<float> gain{"gain"};
  GeneratorInput<float> centre{"centre"};
  Out<1> factor{"factor"};
  Out<3, uint32_t> words{"words"};
  Out<2> scale{"scale"};
  Out<2> offset{"offset"};

  void generate() {
    const algorithm::RescaledExps steps(with_axes(exps, kBlock), peak, logsumexp,
                                        divides_rows ? Expr(1.0F) : gain, kExponential);
    std::function<Expr(const Expr&)> of_token;
    if (divides_rows)
      of_token = [&](const Expr& sum) {
        return algorithm::RescaledExps::row_factor(sum, eps, gain);
      };
    factor = steps.factor;
    as_block(exps, stride, rows);
    for_each_row(peak, logsumexp, factor);
    blocks().for_each_row(steps.factor);
    give(Quantise::attention(steps.weights, rows, number_type(), of_token,
                             number_type().are_plain() ? Expr(0.0F) : centre),
         rows, Source::block, words, scale, offset);
    finish();
  }
};

class SizeLimits : public BlockKernel<SizeLimits> {
 public:
  In<3> x{"x"};
  Count stride{"stride"};
  Count sample_lanes{"sample_lanes"};
  In<1> column_sizes{"column_sizes"};
  GeneratorInput<float> per_size{"per_size"};
  GeneratorInput<float> per_length{"per_length"};
  Out<2> limit{"limit"};

  void generate() {
    const algorithm::SizeLimits stages(with_axes(x, kBlock), rows, {sample_lanes, lanes()},
                                       column_sizes, per_size, per_length);
    limit = stages.limit;
    as_block(x, stride, rows);
    for_each_row(column_sizes);
    for_each_token(limit);
    blocks().apply(stages);
    finish();
  }
};

class WeightSizes : public Kernel<WeightSizes> {
 public:
  In<2> weights{"weights"};  // (k, feature)
  In<1> scales{"scales"};    // (feature)
  Out<1> of_column{"of_column"};
  Out<1> of_row{"of_row"};      // one number
  Out<1> of_scale{"of_scale"};  // likewise

  void generate() {
    algorithm::WeightSizes stages(with_axes(weights), weights.width(), weights.height(), scales,
                                  scales.width());
    of_column = stages.of_column;
    of_row = stages.of_row;
    of_scale = stages.of_scale;
    start_at_zero(weights, scales, of_column, of_row, of_scale);
    of_column.dim(0).set_extent(weights.width());
    place(stages);
  }
};

class QuantiseImage : public Kernel<QuantiseImage> {
 public:
  In<1> image{"image"};
  GeneratorInput<float> least{"least"};
  Out<1> terms{"terms"};
  Out<1, void> values{"values"};

  void configure() { values.set_type(Halide::UInt(number_type().tokens.bits())); }

  void generate() {
    algorithm::QuantiseImage stages(image, image.width(), number_type(), least);
    terms = stages.terms;
    values = stages.values;
    start_at_zero(image, terms, values);
    place(stages);
  }
};

class ToBfloats : public Kernel<ToBfloats> {
 public:
  Halide::GeneratorParam<bool> pairs_rows{"pairs_rows", false};

  In<2> matrix{"matrix"};  // if rows are paired, padded to whole vectors
  Out<2, void> words{"words"};

  void configure() { words.set_type(Halide::UInt(pairs_rows ? 32 : 16)); }

  void generate() {
    algorithm::ToBfloats stages(matrix, matrix.height(), pairs_rows);
    words = stages.words;
    start_at_zero(matrix, words);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

namespace kernels = extattn::kernels;
HALIDE_REGISTER_GENERATOR(kernels::Gather, gather)
HALIDE_REGISTER_GENERATOR(kernels::Scatter, scatter)
HALIDE_REGISTER_GENERATOR(kernels::CopyLive, copy_live)
HALIDE_REGISTER_GENERATOR(kernels::QuantiseLines, quantise_tokens)
HALIDE_REGISTER_GENERATOR_ALIAS(quantise_rows, quantise_tokens, {{"from_rows", "true"}})
HALIDE_REGISTER_GENERATOR_ALIAS(quantise_weights, quantise_tokens, {{"are_weights", "true"}})
HALIDE_REGISTER_GENERATOR(kernels::QuantiseAttention, rescale)
HALIDE_REGISTER_GENERATOR_ALIAS(rescale_and_divide, rescale, {{"divides_rows", "true"}})
HALIDE_REGISTER_GENERATOR(kernels::SizeLimits, size_limits)
HALIDE_REGISTER_GENERATOR(kernels::WeightSizes, weight_sizes)
HALIDE_REGISTER_GENERATOR(kernels::QuantiseImage, quantise_image)
HALIDE_REGISTER_GENERATOR(kernels::ToBfloats, to_bfloats)
HALIDE_REGISTER_GENERATOR_ALIAS(to_bfloat_rows, to_bfloats, {{"pairs_rows", "true"}})
