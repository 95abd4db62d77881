// The kernels between External Attention's two products, and its gate. Each may write its blocks
// over the one that it reads.
#include "generators/kernels/cpu/step_kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::with_axes;

// The first pass. Only those that keep the exps or logits of the columns' own step give a peak.
class Weigh : public StepKernel<Weigh> {
 public:
  Halide::GeneratorParam<std::string> kept_name{"kept", kKeptNames[0]};
  Halide::GeneratorParam<bool> is_coarse{"is_coarse", false};

  Count row_step{"row_step"};
  Out<3> before{"before"};  // a stage on the way
  Out<3> result{"result"};
  Out<1> peak{"peak"};
  Out<1> total{"total"};

  void generate() {
    const algorithm::Exponential exponential =
        is_coarse ? algorithm::exponential_by_polynomial<true> : kExponential;
    const auto kept =
        static_cast<Kept>(std::ranges::find(kKeptNames, kept_name.value()) - kKeptNames.begin());
    const Func all = with_axes(scores, kBlock);
    if (kept == Kept::unit_exps) {
      without_peak(
          algorithm::UnitExps(all, plane(), is_live(),
                              is_coarse ? algorithm::coarse_exp_of_unit : algorithm::exp_of_unit));
    } else if (kept == Kept::softmax_exps) {
      const algorithm::SoftmaxExps stages(all, plane(), is_live(), exponential);
      before = stages.rows.parts.exps;
      without_peak(stages);
    } else if (kept == Kept::column_exps) {
      const algorithm::ExpSum stages("column", scores_where(is_live()), plane().token, row,
                                     kNoFloor, exponential);
      with_peak(stages, stages.exps);
    } else {
      const algorithm::FirstPass stages(scores_where(is_live()), plane(), row_step, exponential);
      blocks().apply(stages.rows);
      with_peak(stages.columns, stages.rows.logits);
    }
    for_each_row(peak, total);
    if (Func(before).defined()) {
      finish(before, result);
      return;
    }
    before(kBlock) = Halide::undef<float>();
    finish(before, result);
  }

 private:
  template <typename Stages>
  void without_peak(const Stages& stages) {
    result = stages.exps;
    peak(row) = 0.0F;
    total(row) = value(stages.sum.total);
    blocks().apply(stages);
    blocks().for_each_row(peak);
    blocks().for_each_row(total, stages.sum);
  }

  void with_peak(const algorithm::ExpSum& columns, const Func& to_keep) {
    result = to_keep;
    peak = columns.peak;
    total = columns.total;
    schedules::Blocks::for_each_element(to_keep, 4);
    blocks().for_each_row(columns.peak, columns.highest);
    blocks().for_each_row(columns.total, columns.sum);
  }
};

class ColumnLogSumExp : public BlockKernel<ColumnLogSumExp> {
 public:
  In<2> peaks{"peaks"};  // (row, chunk), where `vectors` counts the chunks
  In<2> totals{"totals"};
  Count stride{"stride"};
  GeneratorInput<float> floor{"floor"};
  Out<1> logsumexp{"logsumexp"};

  void generate() {
    const algorithm::ColumnLogSumExp stages(with_axes(peaks), with_axes(totals), vectors, floor,
                                            kExponential);
    logsumexp = stages.logsumexp;
    for (In<2>* sums : {&peaks, &totals}) lay_out(*sums, {{rows, 1}, {vectors, stride}});
    for_each_row(logsumexp);
    blocks().apply(stages);
    finish();
  }
};

// The second pass on kept logits.
class FinalWeights : public StepKernel<FinalWeights> {
 public:
  In<1> logsumexp{"logsumexp"};
  GeneratorInput<bool> ends_with_rows{"ends_with_rows"};
  GeneratorInput<float> floor{"floor"};
  GeneratorInput<float> gain{"gain"};
  Out<3> weights{"weights"};

  void generate() {
    const algorithm::FinalWeights stages(define("logits", kBlock, scores(kBlock) - logsumexp(row)),
                                         rows, ends_with_rows, floor, gain, kExponential);
    weights = stages.weights;
    for_each_row(logsumexp);
    blocks().apply(stages);
    finish(weights);
  }
};

// Every step, for samples that each lie within a vector.
class WeighShortSamples : public StepKernel<WeighShortSamples> {
 public:
  Count sample_lanes{"sample_lanes"};
  Count row_step{"row_step"};
  GeneratorInput<bool> has_column_step{"has_column_step"};
  GeneratorInput<float> column_floor{"column_floor"};
  GeneratorInput<bool> ends_with_rows{"ends_with_rows"};
  GeneratorInput<float> row_floor{"row_floor"};
  GeneratorInput<bool> scale_by_tokens{"scale_by_tokens"};
  Out<3> logits{"logits"};
  Out<3> weights{"weights"};

  void generate() {
    const algorithm::SampleLanes sample{sample_lanes, lanes()};
    const algorithm::RowStep first(scores_where(row < live(column, vector)), plane(), row_step,
                                   kExponential);
    const Expr logit = value(first.logits);
    logits(kBlock) = Halide::select(
        has_column_step, logit - sample.logsumexp(logit, column_floor, kExponential), logit);
    const Expr tokens = sample.combined(Halide::select(is_live(), 1.0F, 0.0F), std::plus{});
    const algorithm::FinalWeights last(
        logits, rows, ends_with_rows, row_floor,
        Halide::select(scale_by_tokens, Halide::max(tokens, 1.0F), 1.0F), kExponential);
    weights = last.weights;
    blocks().apply(first);
    schedules::Blocks::for_each_element(logits, 1);
    Func(logits).specialize(has_column_step);
    blocks().apply(last);
    finish(logits, weights);
  }
};

class Gate : public Kernel<Gate> {
 public:
  Halide::GeneratorParam<bool> channels_first{"channels_first", false};

  In<2> x{"x"};
  In<1> weight{"weight"};
  GeneratorInput<double> before{"before"};
  Count tokens{"tokens"};  // of the whole sample
  GeneratorInput<float> bias{"bias"};
  Count slots{"slots"};
  Out<1, double> total{"total"};
  Out<1, int32_t> chosen{"chosen"};

  void generate() {
    algorithm::Gate stages(with_axes(x), x.width(), x.height(), channels_first ? row : column,
                           weight, before, tokens, bias, slots);
    total = stages.total;
    chosen = stages.chosen;
    start_at_zero(x, weight, total, chosen);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

namespace kernels = extattn::kernels;
HALIDE_REGISTER_GENERATOR(kernels::Weigh, weigh)
HALIDE_REGISTER_GENERATOR(kernels::ColumnLogSumExp, column_logsumexp)
HALIDE_REGISTER_GENERATOR(kernels::FinalWeights, final_weights)
HALIDE_REGISTER_GENERATOR(kernels::WeighShortSamples, weigh_short_samples)
HALIDE_REGISTER_GENERATOR(kernels::Gate, gate)
HALIDE_REGISTER_GENERATOR_ALIAS(gate_channels_first, gate, {{"channels_first", "true"}})
