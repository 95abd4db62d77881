// The kernels that multiply matrices, in any of the number types, and those that narrow floats.
//
// An operand is in words, so its first axis is the place in a word. Every number type has the same
// arguments, and does not read those that it has no use for.
#include <cstdint>

#include "generators/kernels/kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::Values;

// The arguments that the products share. They come first.
template <typename Derived>
class ProductKernel : public Kernel<Derived> {
 public:
  In<2> feature_terms{"feature_terms"};  // (feature, FeatureTerm)
  In<2> token_terms{"token_terms"};      // (token, TokenTerm), with any strides
  GeneratorInput<float> input_mean{"input_mean"};
  In<2> residual{"residual"};  // as y, and may be the same memory
  GeneratorInput<bool> has_residual{"has_residual"};
  GeneratorInput<int64_t> next{"next"};  // a schedules::Walk
  GeneratorInput<int64_t> next_per_step{"next_per_step"};
  GeneratorInput<int64_t> next_per_tile{"next_per_tile"};

 protected:
  void finish(const algorithm::Product& product, const Expr& token, const Expr& feature,
              const Expr& activation, Out<2>& y) {
    const auto of_feature = [&](FeatureTerm term) {
      return feature_terms(feature, static_cast<int>(term));
    };
    const auto of_token = [&](TokenTerm term) {
      return token_terms(token, static_cast<int>(term));
    };
    const Expr bias = this->number_type().with_lost_sum(of_feature(FeatureTerm::bias), input_mean,
                                                        of_feature(FeatureTerm::lost_sum));
    algorithm::Affine stages(
        product,
        this->number_type().widen(algorithm::value(product.total), of_token(TokenTerm::step),
                                  of_token(TokenTerm::offset), of_feature(FeatureTerm::step),
                                  of_feature(FeatureTerm::sum), bias),
        {residual(column, row), has_residual, activation, this->number_type().are_integers()});
    y = stages.y;
    start_at_zero(feature_terms, token_terms, residual, y);
    this->place(stages);
    this->target_schedule()->stream_out(this->get_pipeline());
  }

  void prefetch_next(const Words<3>& x, const Expr& rows) {
    this->target_schedule()->prefetch(this->get_pipeline(), Halide::ImageParam(x).name(),
                                      {next, next_per_step, next_per_tile},
                                      this->number_type().group(), rows);
  }
};

class Linear : public ProductKernel<Linear> {
 public:
  GeneratorInput<int32_t> activation{"activation"};
  Words<4> weights{"weights"};  // panels of (feature, word)
  Words<3> x{"x"};              // (word, token), with any strides
  Out<2> y{"y"};                // (feature, token)

  void configure() {
    weights.set_type(number_type().weights);
    x.set_type(number_type().tokens);
  }

  void generate() {
    const Expr tokens = x.dim(2).extent();
    const Halide::RDom k = number_type().depth("k", x.dim(1).extent());
    start_at_zero(weights, x);
    finish(number_type().multiply("product", k, x(k.x, k.y, Halide::min(row, tokens - 1)),
                                  as_panels(weights)(k.x, column, k.y)),
           row, column, activation, y);
    if (number_type().group() == 1) {
      target_schedule()->stream(get_pipeline(), Halide::ImageParam(x).name());
    } else {
      prefetch_next(x, tokens);
    }
  }
};

// With the tokens in the lanes. The weights are the left operand, so they need no panels.
class LinearOnColumns : public ProductKernel<LinearOnColumns> {
 public:
  Words<3> weights{"weights"};  // (word, feature)
  Words<3> x{"x"};              // (token, word), padded to whole tiles
  Out<2> y{"y"};                // (token, feature)

  void configure() {
    weights.set_type(number_type().weights);
    x.set_type(number_type().tokens);
  }

  void generate() {
    const Expr features = weights.dim(2).extent();
    const Halide::RDom k = number_type().depth("k", weights.dim(1).extent());
    start_at_zero(weights, x);
    make_dense(weights, number_type().group());
    make_dense(x, number_type().group());
    finish(number_type().multiply("product", k, weights(k.x, k.y, Halide::min(row, features - 1)),
                                  x(k.x, column, k.y)),
           column, row, static_cast<int>(Activation::none), y);
    prefetch_next(x, features);
  }
};

// In f32. With the tokens in rows, they and the weights change places, and so do y's axes.
class DotProducts : public Kernel<DotProducts> {
 public:
  Halide::GeneratorParam<bool> tokens_in_rows{"tokens_in_rows", false};

  In<2> weights{"weights"};  // (k, feature)
  In<1> bias{"bias"};
  In<2> x{"x"};   // (k, token)
  Out<2> y{"y"};  // (token, feature), padded to whole vectors

  void generate() {
    algorithm::DotProducts stages(x, weights, bias(tokens_in_rows ? column : row), x.width(),
                                  x.height(), weights.height());
    y = stages.y;
    start_at_zero(weights, bias, x, y);
    place(stages);
  }
};

// A product whose rows are output pixels, with no copy of the patches. In a channels-last image
// each line of a patch is one dense run of words.
class Convolution : public ProductKernel<Convolution> {
 public:
  GeneratorInput<int32_t> activation{"activation"};
  Words<4> weights{"weights"};        // panels of (feature, line * run + word)
  Words<3> image{"image"};            // (word, line of a patch), the lines overlapping
  In<1, int32_t> corners{"corners"};  // the word at which each patch starts
  GeneratorInput<int32_t> run{"run"};
  Out<2> y{"y"};  // (feature, pixel)

  void configure() {
    weights.set_type(number_type().weights);
    image.set_type(number_type().tokens);
  }

  void generate() {
    const Halide::RDom k = number_type().depth("k", run, image.dim(2).extent());
    const Expr corner = algorithm::index_from(corners(Halide::min(row, corners.width() - 1)));
    start_at_zero(weights, image, corners);
    make_dense(image, number_type().group());
    finish(number_type().multiply("convolved", k, image(k.x, corner + k.y, k.z),
                                  as_panels(weights)(k.x, column, (k.z * run) + k.y)),
           0, column, activation, y);
  }
};

// It takes at most kChunkTokens lines. The memory behind the steps and offsets is padded to whole
// vectors. Dense values leave the rest of their last word as it was.
class Narrow : public Kernel<Narrow> {
 public:
  Halide::GeneratorParam<Values> values{"values",
                                        Values::inputs,
                                        {{"inputs", Values::inputs},
                                         {"image", Values::image},
                                         {"attention", Values::attention},
                                         {"weights", Values::weights}}};
  Halide::GeneratorParam<bool> tokens_in_lanes{"tokens_in_lanes", false};

  In<2> matrix{"matrix"};  // with the tokens in the lanes, padded too
  GeneratorInput<float> centre{"centre"};
  Out<1> step{"step"};
  Out<1> offset{"offset"};
  GeneratorOutput<Buffer<void, 2>> narrow{"narrow"};

  void configure() {
    const Halide::Type element =
        values.value() == Values::weights ? number_type().weights : number_type().tokens;
    narrow.set_type(tokens_in_lanes ? Halide::UInt(32) : element);
  }

  void generate() {
    const algorithm::Axis columns{column, matrix.width()};
    const algorithm::Axis rows{row, matrix.height()};
    algorithm::Narrow stages(algorithm::with_axes(matrix), tokens_in_lanes ? rows : columns,
                             tokens_in_lanes ? columns : rows, number_type(), values, centre);
    step = stages.step;
    offset = stages.offset;
    narrow = stages.narrow;
    start_at_zero(matrix, step, offset, narrow);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::Linear, linear)
HALIDE_REGISTER_GENERATOR(extattn::kernels::LinearOnColumns, linear_on_columns)
HALIDE_REGISTER_GENERATOR(extattn::kernels::DotProducts, dot_products)
HALIDE_REGISTER_GENERATOR_ALIAS(dot_products_in_rows, dot_products, {{"tokens_in_rows", "true"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::Convolution, convolution)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Narrow, narrow_inputs)
HALIDE_REGISTER_GENERATOR_ALIAS(narrow_image, narrow_inputs, {{"values", "image"}})
HALIDE_REGISTER_GENERATOR_ALIAS(narrow_attention, narrow_inputs, {{"values", "attention"}})
HALIDE_REGISTER_GENERATOR_ALIAS(narrow_weights, narrow_inputs, {{"values", "weights"}})
HALIDE_REGISTER_GENERATOR_ALIAS(narrow_inputs_in_lanes, narrow_inputs,
                                {{"tokens_in_lanes", "true"}})
HALIDE_REGISTER_GENERATOR_ALIAS(narrow_attention_in_lanes, narrow_inputs,
                                {{"values", "attention"}, {"tokens_in_lanes", "true"}})
