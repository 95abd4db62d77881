// The kernels that training adds. Each may write a block over the one that it replaces.
#include "generators/algorithm/gradients.h"

#include "generators/algorithm/dropout.h"
#include "generators/kernels/cpu/step_kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::with_axes;

// Short samples find what they need of their columns across the lanes. Others read it.
template <typename Derived>
class GradientKernel : public StepKernel<Derived> {
 public:
  Halide::GeneratorParam<bool> are_short{"are_short", false};

  Count sample_lanes{"sample_lanes"};
  Count row_step{"row_step"};
  GeneratorInput<bool> has_column_step{"has_column_step"};
  GeneratorInput<float> column_floor{"column_floor"};
  In<1> logsumexp{"logsumexp"};
  In<3> incoming{"incoming"};  // the gradient

 protected:
  [[nodiscard]] algorithm::SampleLanes sample() { return {sample_lanes, this->lanes()}; }
  [[nodiscard]] Expr takes_part() { return row < this->live(column, vector); }

  [[nodiscard]] algorithm::LogitsAgain logits_again() {
    const auto logsumexp_of = [&](const Expr& logit) {
      if (!are_short) return Expr(logsumexp(row));
      return Halide::select(has_column_step, sample().logsumexp(logit, column_floor, kExponential),
                            0.0F);
    };
    const algorithm::LogitsAgain again(with_axes(this->scores, kBlock), this->plane(), takes_part(),
                                       row_step, has_column_step, logsumexp_of, kExponential);
    this->blocks().apply(again.rows);
    this->for_each_row(logsumexp);
    return again;
  }
};

class LastStepGradient : public GradientKernel<LastStepGradient> {
 public:
  GeneratorInput<bool> ends_with_rows{"ends_with_rows"};
  GeneratorInput<float> row_floor{"row_floor"};
  In<2> scale{"scale"};  // for each token
  Out<3> exps{"exps"};
  Out<3> attention{"attention"};
  Out<3> gradient{"gradient"};
  Out<1> column_sum{"column_sum"};

  void generate() {
    // The lanes past the last token hold anything.
    const Func of_attention =
        define("of_attention", kBlock, Halide::select(takes_part(), incoming(kBlock), 0.0F));
    const algorithm::LastStepGradient stages(logits_again().logits, of_attention, plane(),
                                             ends_with_rows, row_floor, scale(column, vector),
                                             kExponential);
    exps = stages.row_softmax.parts.exps;
    attention = stages.attention;
    gradient = stages.gradient;
    column_sum(row) = value(stages.column_sum.total);
    for_each_token(scale);
    for_each_row(column_sum);
    blocks().apply(stages, column_sum);
    finish(incoming, exps, attention, gradient);
  }
};

class FirstStepGradient : public GradientKernel<FirstStepGradient> {
 public:
  In<1> column_sum{"column_sum"};
  Out<3> of_rows{"of_rows"};
  Out<3> gradient{"gradient"};

  void generate() {
    const Func of_logits = with_axes(incoming, kBlock);
    const algorithm::FirstStepGradient stages(
        logits_again(), of_logits,
        are_short ? sample().combined(value(of_logits), std::plus{}) : Expr(column_sum(row)),
        plane(), takes_part(), row_step, Halide::cast<bool>(1), kExponential);
    of_rows = stages.of_rows;
    gradient = stages.gradient;
    for_each_row(column_sum);
    blocks().apply(stages);
    finish(incoming, of_rows, gradient);
  }
};

class Drop : public BlockKernel<Drop> {
 public:
  In<3> weights{"weights"};
  Count stride{"stride"};
  In<2, uint32_t> places{"places"};  // of the tokens in the batch
  Count first_slot{"first_slot"};
  GeneratorInput<uint64_t> seed{"seed"};
  GeneratorInput<float> probability{"probability"};
  Out<3> dropped{"dropped"};

  void generate() {
    const algorithm::Dropout stages({column, vector}, places(column, vector), first_slot + row,
                                    seed, probability);
    const Func result = define("result", kBlock, weights(kBlock) * stages.factor);
    dropped = result;
    as_block(weights, stride, rows);
    as_block(dropped, stride, rows);
    for_each_token(places);
    schedules::Blocks::for_each_token(stages.token_key);
    schedules::Blocks::for_each_element(result);
    finish();
  }
};

// Adds the rows of any number of vectors to one row, in order.
class AddRows : public BlockKernel<AddRows> {
 public:
  In<3> terms{"terms"};
  Count row_stride{"row_stride"};
  Count vector_stride{"vector_stride"};
  In<2> before{"before"};
  Out<2> after{"after"};

  void generate() {
    const algorithm::Reduction sum =
        algorithm::sum_along("sum", with_axes(terms, kBlock), {row, rows}, {});
    after(column, vector) = before(column, vector) + value(sum.total);
    lay_out(terms, {{lanes(), 1}, {rows, row_stride}, {vectors, vector_stride}});
    for_each_token(before, after);
    schedules::Blocks::in_order(after, sum);
    finish();
  }
};

}  // namespace
}  // namespace extattn::kernels

namespace kernels = extattn::kernels;
HALIDE_REGISTER_GENERATOR(kernels::LastStepGradient, last_step_gradient)
HALIDE_REGISTER_GENERATOR_ALIAS(last_step_gradient_of_short_samples, last_step_gradient,
                                {{"are_short", "true"}})
HALIDE_REGISTER_GENERATOR(kernels::FirstStepGradient, first_step_gradient)
HALIDE_REGISTER_GENERATOR_ALIAS(first_step_gradient_of_short_samples, first_step_gradient,
                                {{"are_short", "true"}})
HALIDE_REGISTER_GENERATOR(kernels::Drop, drop)
HALIDE_REGISTER_GENERATOR(kernels::AddRows, add_rows)
