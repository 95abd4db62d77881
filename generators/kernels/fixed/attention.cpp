// The products in fixed point, and the steps between them.
#include "generators/algorithm/gate.h"
#include "generators/kernels/fixed/kernel.h"

namespace extattn::kernels::fixed {
namespace {

template <typename Derived>
class Quantising : public Kernel<Derived> {
 protected:
  void finish(const steps::QuantisedRows& stages, Out<1>& step, Out<1>& offset,
              Out<2, uint8_t>& bytes) {
    step = stages.step;
    offset = stages.offset;
    bytes = stages.bytes;
    start_at_zero(step, offset, bytes);
    this->align(bytes);
    this->place(stages);
  }
};

class QuantiseTokens : public Quantising<QuantiseTokens> {
 public:
  Values<2> values{"values"};
  In<1> range{"range"};
  Out<1> step{"step"};
  Out<1> offset{"offset"};
  Out<2, uint8_t> bytes{"bytes"};
  Results<1> coarse{"coarse"};

  void generate() {
    const steps::QuantiseTokens stages(with_axes(values), range, values.width());
    coarse = stages.coarse;
    start_at_zero(values, range, coarse);
    finish(stages, step, offset, bytes);
  }
};

class QuantiseAttention : public Quantising<QuantiseAttention> {
 public:
  Values<2> logits{"logits"};
  Values<1> column_logsumexp{"column_logsumexp"};  // to take off first
  GeneratorInput<bool> ends_with_rows{"ends_with_rows"};
  GeneratorInput<int32_t> floor{"floor"};
  GeneratorInput<float> scale{"scale"};
  Results<2> exps{"exps"};  // not the same memory as the logits
  Out<1> range{"range"};
  Out<1> step{"step"};
  Out<1> offset{"offset"};
  Out<2, uint8_t> bytes{"bytes"};

  void generate() {
    const steps::QuantiseAttention stages(
        define("log_weights", {column, row}, logits(column, row) - column_logsumexp(column)),
        logits.width(), ends_with_rows, floor, scale);
    exps = stages.exps;
    range = stages.range;
    start_at_zero(logits, column_logsumexp, exps, range);
    align(logits, column_logsumexp, exps);
    finish(stages, step, offset, bytes);
  }
};

// Any number of rows.
class QuantiseWeights : public Kernel<QuantiseWeights> {
 public:
  Values<2> values{"values"};  // (output, input)
  Results<1> peak{"peak"};
  Results<1> gain{"gain"};
  Results<1> total{"total"};
  Out<2, uint32_t> words{"words"};

  void generate() {
    const steps::QuantiseWeights stages(with_axes(values), values.height());
    peak = stages.peak;
    gain = stages.gain;
    total = stages.total;
    words = stages.words;
    start_at_zero(values, peak, gain, total, words);
    align(peak, gain, total, words);
    place(stages);
  }
};

// It computes whole tiles of rows.
class Linear : public Kernel<Linear> {
 public:
  In<2, uint8_t> bytes{"bytes"};
  In<2, uint32_t> words{"words"};
  In<1> step{"step"};
  In<1> offset{"offset"};
  In<3, uint8_t> weights{"weights"};
  Values<1> peak{"peak"};
  Values<1> total{"total"};
  GeneratorInput<float> weight_range{"weight_range"};
  Values<1> bias{"bias"};
  GeneratorInput<float> bias_range{"bias_range"};
  GeneratorInput<float> wanted_range{"wanted_range"};
  Out<1> range{"range"};
  Results<2> values{"values"};

  void generate() {
    const steps::Linear stages({bytes, words, step, offset},
                               {weights, peak, total, weight_range, bias, bias_range},
                               bytes.width(), wanted_range);
    range = stages.range;
    values = stages.values;
    start_at_zero(bytes, words, step, offset, weights, peak, total, bias, range, values);
    weights.dim(0).set_extent(steps::kWordBytes).dim(1).set_stride(steps::kWordBytes);
    align(bytes, words, weights, peak, total, bias, values);
    place(stages);
  }
};

// Likewise.
class WideLinear : public Kernel<WideLinear> {
 public:
  Values<2> x{"x"};
  In<1> x_range{"x_range"};
  Values<2> weights{"weights"};  // (output, input)
  Values<1> peak{"peak"};
  GeneratorInput<float> weight_range{"weight_range"};
  Values<1> bias{"bias"};
  GeneratorInput<float> bias_range{"bias_range"};
  Results<2> scaled{"scaled"};
  Out<1> range{"range"};  // not the same memory as x's
  Results<2> values{"values"};

  void generate() {
    const steps::WideLinear stages(with_axes(x), x_range,
                                   {weights, peak, weight_range, bias, bias_range}, x.width());
    scaled = stages.scaled;
    range = stages.range;
    values = stages.values;
    start_at_zero(x, x_range, weights, peak, bias, scaled, range, values);
    align(peak, bias, scaled, values);
    place(stages);
  }
};

// From each token's product with the gate's weight. Any number of rows.
class Gate : public Kernel<Gate> {
 public:
  Values<2> products{"products"};  // one column
  In<1> range{"range"};
  GeneratorInput<float> bias{"bias"};
  GeneratorInput<int32_t> slots{"slots"};
  Results<1> chosen{"chosen"};  // one

  void generate() {
    const Func terms =
        algorithm::gate_terms(with_axes(products), range(row) * (1 / steps::kFullScale));
    const algorithm::Reduction sum =
        algorithm::sum_along("sum", terms, {row, products.height()}, {column}, Halide::Float(64));
    chosen(column) = algorithm::gated_slots(value(sum.total), products.height(), bias, slots);
    start_at_zero(products, range, chosen);
  }
};

// This and the next take one head, and leave the columns past its last as they were.
class UnitRows : public Kernel<UnitRows> {
 public:
  Values<2> scores{"scores"};
  In<1> range{"range"};
  Results<2> logits{"logits"};

  void generate() {
    const steps::UnitRows stages(with_axes(scores), range, scores.width());
    logits = stages.logits;
    start_at_zero(scores, range, logits);
    place(stages);
  }
};

class RowLogSoftmax : public Kernel<RowLogSoftmax> {
 public:
  Values<2> logits{"logits"};
  Values<1> column_logsumexp{"column_logsumexp"};  // to take off first
  GeneratorInput<int32_t> floor{"floor"};
  Results<2> log_weights{"log_weights"};

  void generate() {
    const Expr slots = logits.width();
    const Func centred =
        define("centred", {column, row}, logits(column, row) - column_logsumexp(column));
    const algorithm::RowSoftmax stages(steps::filled(centred, slots, kNoFixedLogit),
                                       {steps::padded(slots), {row, logits.height()}}, floor,
                                       steps::exponential);
    log_weights(column, row) =
        Halide::select(column < slots, value(stages.log_weights), logits(column, row));
    start_at_zero(logits, column_logsumexp, log_weights);
    place(stages, log_weights);
  }
};

// The logsumexp of some chunks' own is that of all their tokens.
class ColumnLogSumExp : public Kernel<ColumnLogSumExp> {
 public:
  Values<2> logits{"logits"};
  GeneratorInput<int32_t> floor{"floor"};
  Results<1> logsumexp{"logsumexp"};

  void generate() {
    const algorithm::ExpSum stages("column", with_axes(logits), {row, logits.height()}, column,
                                   floor, steps::exponential);
    const Expr peak = value(stages.peak);
    logsumexp(column) = algorithm::logsumexp_of(
        peak, algorithm::total_with_floor(peak, value(stages.total), floor, steps::exponential));
    start_at_zero(logits, logsumexp);
    align(logits, logsumexp);
    place(stages, logsumexp);
  }
};

}  // namespace
}  // namespace extattn::kernels::fixed

namespace fixed = extattn::kernels::fixed;
HALIDE_REGISTER_GENERATOR(fixed::QuantiseTokens, quantise_tokens)
HALIDE_REGISTER_GENERATOR(fixed::QuantiseAttention, quantise_attention)
HALIDE_REGISTER_GENERATOR(fixed::QuantiseWeights, quantise_weights)
HALIDE_REGISTER_GENERATOR(fixed::Linear, linear)
HALIDE_REGISTER_GENERATOR(fixed::WideLinear, wide_linear)
HALIDE_REGISTER_GENERATOR(fixed::Gate, gate)
HALIDE_REGISTER_GENERATOR(fixed::UnitRows, unit_rows)
HALIDE_REGISTER_GENERATOR(fixed::RowLogSoftmax, row_log_softmax)
HALIDE_REGISTER_GENERATOR(fixed::ColumnLogSumExp, column_logsumexp)
