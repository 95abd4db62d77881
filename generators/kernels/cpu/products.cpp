// The kernels that multiply matrices, in any of the number types. Each type has the same arguments,
// and does not read those that it has no use for.
#include "generators/kernels/cpu/kernel.h"
#include "generators/schedules/short_sums.h"

namespace extattn::kernels {
namespace {

// The result is (lane, row, vector), in whole tiles of vectors. The operand that is `across` has a
// line for each of the result's lanes, and the other has one for each of its rows.
template <typename Derived>
class ProductKernel : public BlockKernel<Derived> {
 public:
  Halide::GeneratorParam<bool> tokens_in_lanes{"tokens_in_lanes", false};
  Halide::GeneratorParam<bool> activations{"activations", true};
  Halide::GeneratorParam<bool> residuals{"residuals", true};

  Count words{"words"};
  Words<4> across{"across"};
  Count across_stride{"across_stride"};  // in values, as each operand's stride is
  In<2> token_terms{"token_terms"};      // (token, Term)
  Count token_terms_stride{"token_terms_stride"};
  In<2> weight_terms{"weight_terms"};
  Count weight_terms_stride{"weight_terms_stride"};
  GeneratorInput<float> centre{"centre"};  // which was taken off the tokens
  Count row_stride{"row_stride"};          // of the result
  Count vector_stride{"vector_stride"};
  In<3> residual{"residual"};  // as the result, and may be the same memory
  GeneratorInput<bool> has_residual{"has_residual"};
  Count activation{"activation"};

 protected:
  template <typename Buffer>
  void as_words(Buffer& buffer, const Expr& stride) {
    const int group = this->number_type().group();
    const int lanes = this->lanes();
    this->lay_out(buffer, {{group, 1}, {lanes, group}, {words, lanes * group}, {1, stride}});
  }

  [[nodiscard]] Expr line(bool is_in_lanes) const {
    return is_in_lanes ? (vector * this->lanes()) + column : Expr(row);
  }
  Expr of_weight(Term term) { return weight_terms(line(!tokens_in_lanes), static_cast<int>(term)); }
  algorithm::Terms of_weights() { return {of_weight(Term::scale), of_weight(Term::offset)}; }
  algorithm::Terms of_token(const Expr& token) {
    return {token_terms(token, static_cast<int>(Term::scale)),
            token_terms(token, static_cast<int>(Term::offset))};
  }

  void finish(const algorithm::Product& product, const algorithm::Terms& token, Out<3>& y) {
    const algorithm::Numbers numbers = this->number_type();
    const Expr bias =
        numbers.are_plain()
            ? Expr(of_weight(Term::bias))
            : algorithm::exactly(Halide::Internal::Call::strict_add, Halide::Float(32),
                                 of_weight(Term::bias), centre * of_weight(Term::size));
    const bool adds = residuals && !tokens_in_lanes;
    const Expr is_added = adds ? Expr(has_residual) : Halide::Internal::const_false();
    // For ARM, LLVM fuses either product of a sum of two, and not the same one in every row.
    const bool is_arm = this->get_target().arch == Halide::Target::ARM;
    const Expr zero = is_arm ? Halide::reinterpret<float>(this->rows >> 31) : Expr();
    const Expr biased = numbers.dequantise(value(product.total), token, of_weights(), bias, zero);
    // The residual is added here and as written, since a batch moves a token within its tile.
    const Expr sum = algorithm::exactly(Halide::Internal::Call::strict_add, Halide::Float(32),
                                        biased, residual(kBlock));
    const algorithm::Affine stages(
        product, Halide::select(is_added, sum, biased),
        {0.0F, is_added,
         adds && activations ? Expr(activation) : static_cast<int>(Activation::none),
         numbers.are_integers() && !numbers.are_paired});
    y = stages.y;
    as_words(across, across_stride);
    this->lay_out(token_terms, {{1, 1}, {kTokenTerms, token_terms_stride}});
    this->lay_out(weight_terms, {{1, 1}, {kWeightTerms, weight_terms_stride}});
    const auto as_result = [&](auto& buffer) {
      this->lay_out(buffer,
                    {{this->lanes(), 1}, {this->rows, row_stride}, {this->vectors, vector_stride}});
    };
    as_result(y);
    as_result(residual);
    schedules::Blocks::apply(stages, this->tile(), activations);
    if (numbers.have_short_sums)
      this->get_pipeline().add_custom_lowering_pass(new schedules::ShortSums);
  }
};

class Linear : public ProductKernel<Linear> {
 public:
  Halide::GeneratorParam<bool> prefetches{"prefetches", true};

  Words<4> down{"down"};
  Count down_stride{"down_stride"};
  GeneratorInput<int64_t> next{"next"};  // a schedules::Walk
  GeneratorInput<int64_t> next_stride{"next_stride"};
  GeneratorInput<int64_t> next_last{"next_last"};
  GeneratorInput<int64_t> next_gap{"next_gap"};
  Count next_lines{"next_lines"};
  Out<3> y{"y"};

  void configure() {
    across.set_type(tokens_in_lanes ? number_type().tokens : number_type().weights);
    down.set_type(tokens_in_lanes ? number_type().weights : number_type().tokens);
  }

  void generate() {
    const algorithm::Terms token = of_token(line(tokens_in_lanes));
    const algorithm::Product product = number_type().multiply(
        words,
        [&](const Expr& place, const Expr& word) {
          // In two parts, so that Halide sees a tile's rows to be neighbours.
          const int run = std::min(tile().rows, lanes());
          return down(place, (row / run % (lanes() / run) * run) + (row % run), word,
                      row / lanes());
        },
        [&](const Expr& place, const Expr& word) { return across(place, column, word, vector); },
        token, of_weights());
    as_words(down, down_stride);
    finish(product, token, y);
    if (prefetches) {
      target_schedule()->prefetch(get_pipeline(), Halide::ImageParam(down).name(),
                                  {next, next_stride, next_last, next_gap, next_lines});
    }
    BlockKernel::finish();
  }
};

// A product whose rows are output pixels, with no copy of the patches. In a channels-last image
// each line of a patch is one dense run of `words`.
class Convolution : public ProductKernel<Convolution> {
 public:
  Words<3> image{"image"};  // (word, line of a patch), the lines overlapping
  Count line_stride{"line_stride"};
  Count lines{"lines"};
  In<1, int32_t> corners{"corners"};  // the value at which each patch starts
  Out<3> y{"y"};

  void configure() {
    across.set_type(number_type().weights);
    image.set_type(number_type().tokens);
  }

  void generate() {
    const int group = number_type().group();
    const Expr corner = algorithm::index_from(corners(Halide::min(row, rows - 1)));
    lay_out(image, {{group, 1}, {1, group}, {lines, line_stride}});
    for_each_row(corners);
    const auto factors = [&](const Expr& place, const Expr& word, const Expr& line) {
      return std::pair<Expr, Expr>(image(place + corner, word, line),
                                   across(place, column, (line * words) + word, vector));
    };
    finish(number_type().multiply(words, lines, factors), of_token(0), y);
    BlockKernel::finish();
  }
};

class DotProducts : public Kernel<DotProducts> {
 public:
  In<2> weights{"weights"};  // (input, output)
  In<1> bias{"bias"};
  In<2> x{"x"};   // (input, token)
  Out<2> y{"y"};  // (token, output), padded to a multiple of four tokens

  void generate() {
    algorithm::DotProducts stages(x, weights, bias(row), weights.width(), x.height(),
                                  weights.height());
    y = stages.y;
    start_at_zero(weights, bias, x, y);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::Linear, linear_to_rows)
HALIDE_REGISTER_GENERATOR_ALIAS(linear_to_block, linear_to_rows, {{"tokens_in_lanes", "true"}})
HALIDE_REGISTER_GENERATOR_ALIAS(linear_of_one_row, linear_to_rows,
                                {{"tile_rows", std::to_string(extattn::kTileOfOneRow.rows)},
                                 {"tile_vectors", std::to_string(extattn::kTileOfOneRow.vectors)},
                                 {"prefetches", "false"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::DotProducts, dot_products)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Convolution, convolution)
