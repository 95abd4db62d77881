// The kernels between External Attention's two products, and its gate.
//
// A matrix here is one head's scores for a chunk of tokens. The memory behind every buffer is
// padded to whole vectors, and an output matrix may be the same memory as the input.
#include <cstdint>

#include "generators/kernels/kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::define;
using algorithm::value;
using algorithm::with_axes;

template <typename Derived>
class OrientedKernel : public Kernel<Derived> {
 public:
  Halide::GeneratorParam<bool> tokens_in_lanes{"tokens_in_lanes", false};

 protected:
  // The axis that the tokens do not take.
  [[nodiscard]] const Halide::Var& other_axis() const { return tokens_in_lanes ? row : column; }

  template <typename... Matrices>
  void lay_out(Matrices&... matrices) {
    start_at_zero(matrices...);
    if (tokens_in_lanes) (matrices.dim(1).set_stride(kChunkTokens), ...);
  }

  [[nodiscard]] algorithm::Plane plane_of(const In<2>& scores) const {
    if (tokens_in_lanes) return {{row, scores.height()}, {column, scores.width()}};
    // The runtime puts slots in the lanes only where they fill them.
    const int lanes = this->template natural_vector_size<float>();
    return {{column, scores.width() / lanes * lanes}, {row, scores.height()}};
  }
};

class UnitShares : public OrientedKernel<UnitShares> {
 public:
  In<2> scores{"scores"};
  Out<2> shares{"shares"};
  Out<1> total{"total"};  // (slot)

  void generate() {
    algorithm::UnitShares stages(with_axes(scores), plane_of(scores));
    shares = stages.shares;
    total = stages.total;
    lay_out(scores, shares);
    start_at_zero(total);
    place(stages);
  }
};

class ColumnShares : public OrientedKernel<ColumnShares> {
 public:
  In<2> logits{"logits"};
  Out<1> peak{"peak"};  // (slot)
  Out<2> shares{"shares"};
  Out<1> total{"total"};  // (slot)

  void generate() {
    const algorithm::Plane plane = plane_of(logits);
    algorithm::Shares stages("column", with_axes(logits), plane.token, plane.slot.var, kNoLogit,
                             kExponential);
    peak = stages.peak;
    shares = stages.shares;
    total = stages.total;
    lay_out(logits, shares);
    start_at_zero(peak, total);
    place(stages);
  }
};

class RowSoftmax : public OrientedKernel<RowSoftmax> {
 public:
  In<2> scores{"scores"};
  In<1> column_level{"column_level"};  // (slot), to take off first
  GeneratorInput<float> floor{"floor"};
  GeneratorInput<float> gain{"gain"};
  Out<2> shares{"shares"};
  Out<2> weights{"weights"};

  void generate() {
    const Func logits =
        define("logits", {column, row}, scores(column, row) - column_level(other_axis()));
    algorithm::RowSoftmax stages(logits, plane_of(scores), floor, kExponential, gain);
    shares = stages.parts.shares;
    weights = stages.weights;
    lay_out(scores, shares, weights);
    start_at_zero(column_level);
    place(stages);
  }
};

class RowLogSoftmax : public OrientedKernel<RowLogSoftmax> {
 public:
  In<2> scores{"scores"};
  Out<2> shares{"shares"};  // not the same memory as scores
  Out<2> logits{"logits"};

  void generate() {
    algorithm::RowSoftmax stages(with_axes(scores), plane_of(scores), kNoLogit, kExponential);
    shares = stages.parts.shares;
    logits = stages.log_weights;
    lay_out(scores, shares, logits);
    place(stages);
  }
};

class Rescale : public OrientedKernel<Rescale> {
 public:
  In<2> matrix{"matrix"};
  In<1> peak{"peak"};    // (slot)
  In<1> level{"level"};  // (slot)
  GeneratorInput<float> gain{"gain"};
  Out<1> factor{"factor"};
  Out<2> scaled{"scaled"};

  void generate() {
    algorithm::Rescale stages(with_axes(matrix), other_axis(), peak, level, kExponential, gain);
    factor = stages.factor;
    scaled = stages.scaled;
    start_at_zero(matrix, peak, level, factor, scaled);
    place(stages);
  }
};

class RescaleAndDivide : public OrientedKernel<RescaleAndDivide> {
 public:
  In<2> shares{"shares"};
  In<1> peak{"peak"};    // (slot)
  In<1> level{"level"};  // (slot)
  GeneratorInput<float> eps{"eps"};
  GeneratorInput<float> gain{"gain"};
  Out<1> factor{"factor"};
  Out<2> weights{"weights"};

  void generate() {
    algorithm::RescaleAndDivide stages(with_axes(shares), plane_of(shares), peak, level, eps,
                                       kExponential, gain);
    factor = stages.columns.factor;
    weights = stages.weights;
    lay_out(shares, weights);
    start_at_zero(peak, level, factor);
    place(stages);
  }
};

class UnitLevels : public Kernel<UnitLevels> {
 public:
  In<2> totals{"totals"};  // (slot, chunk)
  Out<1> level{"level"};

  void generate() {
    algorithm::ColumnLevels stages(with_axes(totals), totals.height());
    level = stages.level;
    start_at_zero(totals, level);
    place(stages);
  }
};

class ColumnLevels : public Kernel<ColumnLevels> {
 public:
  In<2> peaks{"peaks"};    // (slot, chunk)
  In<2> totals{"totals"};  // (slot, chunk)
  GeneratorInput<float> floor{"floor"};
  Out<1> level{"level"};

  void generate() {
    algorithm::ColumnLevels stages(with_axes(peaks), with_axes(totals), totals.height(), floor,
                                   kExponential);
    level = stages.level;
    start_at_zero(peaks, totals, level);
    place(stages);
  }
};

class Gate : public OrientedKernel<Gate> {
 public:
  In<2> x{"x"};  // the whole sample, not padded
  In<1> weight{"weight"};
  GeneratorInput<float> bias{"bias"};
  GeneratorInput<int32_t> slots{"slots"};
  Out<1, int32_t> chosen{"chosen"};

  void generate() {
    algorithm::Gate stages(with_axes(x), x.width(), x.height(), other_axis(), weight, bias, slots);
    chosen(column) = value(stages.chosen);
    start_at_zero(x, weight, chosen);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::UnitShares, unit_shares)
HALIDE_REGISTER_GENERATOR(extattn::kernels::ColumnShares, column_shares)
HALIDE_REGISTER_GENERATOR(extattn::kernels::RowSoftmax, row_softmax)
HALIDE_REGISTER_GENERATOR(extattn::kernels::RowLogSoftmax, row_log_softmax)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Rescale, rescale)
HALIDE_REGISTER_GENERATOR(extattn::kernels::RescaleAndDivide, rescale_and_divide)
HALIDE_REGISTER_GENERATOR(extattn::kernels::UnitLevels, unit_levels)
HALIDE_REGISTER_GENERATOR(extattn::kernels::ColumnLevels, column_levels)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Gate, gate)
