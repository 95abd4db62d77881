// The kernels of a fused operator. All sizes but a free count of tokens come from its plan, so a
// kernel reads little of a buffer but its address.
#include "generators/algorithm/fused.h"

#include <initializer_list>
#include <string>
#include <utility>

#include "generators/kernels/kernel.h"
#include "generators/schedules/fused.h"

namespace extattn::kernels {
namespace {

namespace fused = algorithm::fused;
using algorithm::define;
using algorithm::with_axes;
using Halide::GeneratorParam;

template <typename Buffer>
void make_dense(Buffer& buffer, std::initializer_list<Expr> extents) {
  int axis = 0;
  Expr stride = 1;
  for (const Expr& extent : extents) {
    buffer.dim(axis++).set_bounds(0, extent).set_stride(stride);
    stride *= extent;
  }
}

template <typename Buffer>
void make_rows(Buffer& buffer, const Expr& width, const Expr& rows, int stride) {
  buffer.dim(0).set_bounds(0, width).dim(1).set_bounds(0, rows).set_stride(stride);
}

// An output that this form has no use for is empty.
template <int Dimensions>
void give(Out<Dimensions>& output, const Func& stage, std::initializer_list<Expr> extents) {
  if (stage.defined()) {
    output = stage;
    make_dense(output, extents);
    return;
  }
  output(algorithm::Vars(Dimensions)) = Halide::undef<float>();
}

template <typename Derived>
class FusedKernel : public Halide::Generator<Derived> {
 public:
  GeneratorParam<int> tokens{"tokens", 0};
  GeneratorParam<int> channels{"channels", 1};
  GeneratorParam<int> out_channels{"out_channels", 1};
  GeneratorParam<int> heads{"heads", 1};
  GeneratorParam<int> slots{"slots", 1};
  GeneratorParam<Norm> norm{"norm",
                            Norm::l2_softmax,
                            {{"l2_softmax", Norm::l2_softmax},
                             {"softmax_l1", Norm::softmax_l1},
                             {"slot_softmax_l1", Norm::slot_softmax_l1},
                             {"softmax", Norm::softmax},
                             {"slot_softmax", Norm::slot_softmax}}};
  GeneratorParam<int> lanes{"lanes", 1};
  GeneratorParam<InLanes> in_lanes{"in_lanes",
                                   InLanes::slots,
                                   {{"slots", InLanes::slots},
                                    {"tokens", InLanes::tokens},
                                    {"tokens_throughout", InLanes::tokens_throughout}}};
  GeneratorParam<std::string> key_tile{"key_tile", "1x1x1"};  // ROWSxVECTORSxGROUP
  GeneratorParam<std::string> value_tile{"value_tile", "1x1x1"};
  GeneratorParam<int> chunk{"chunk", 1};
  GeneratorParam<bool> scales_values{"scales_values", false};
  GeneratorParam<int> unroll{"unroll", 1};
  GeneratorParam<bool> tokens_outermost{"tokens_outermost", false};
  GeneratorParam<bool> prefetches{"prefetches", false};

  GeneratorInput<void*> scratch{"scratch"};
  GeneratorInput<float> column_floor{"column_floor"};
  GeneratorInput<float> row_floor{"row_floor"};
  GeneratorInput<float> row_eps{"row_eps"};
  GeneratorInput<float> scale{"scale"};

 protected:
  [[nodiscard]] FusedPlan plan() const {
    const auto tile = [](const std::string& text) {
      const auto sizes = Halide::Internal::split_string(text, "x");
      return FusedTile{std::stoi(sizes.at(0)), std::stoi(sizes.at(1)), std::stoi(sizes.at(2))};
    };
    return {tokens,   channels,       out_channels,     heads, slots,        norm, lanes,
            in_lanes, tile(key_tile), tile(value_tile), chunk, scales_values};
  }

  [[nodiscard]] fused::Constants constants() const {
    return {column_floor, row_floor, row_eps, scale};
  }

  [[nodiscard]] schedules::FusedSchedule target_schedule() const {
    return {this->get_target(), plan(), {unroll, tokens_outermost, prefetches}};
  }

  template <typename Stages>
  void place(Stages& stages) {
    target_schedule().apply(stages);
    target_schedule().finish(this->get_pipeline(), "scratch");
  }

  // A constant, where all chunks are alike.
  [[nodiscard]] Expr chunk_tokens(const Expr& given) const {
    const FusedPlan sizes = plan();
    const bool are_alike = sizes.tokens > 0 && sizes.tokens % sizes.chunk == 0;
    return are_alike ? Expr(sizes.chunk) : Halide::clamp(given, 1, sizes.chunk);
  }

  static fused::Memory memory_of(In<4>& panels, In<1>& bias, const Panels& shape) {
    make_dense(panels, {shape.group, shape.width, shape.depth / shape.group, shape.count()});
    make_dense(bias, {shape.padded_features()});
    return {panels, bias, shape};
  }

  template <typename Buffer>
  void lay_out_shares(Buffer& shares, const Expr& count) const {
    const FusedPlan sizes = plan();
    if (sizes.scores_tokens_in_lanes()) {
      make_rows(shares, count, sizes.slots, sizes.share_stride());
    } else {
      make_rows(shares, sizes.padded_slots(), count, sizes.share_stride());
    }
  }

  [[nodiscard]] int slots_computed() const {
    return plan().scores_tokens_in_lanes() ? plan().slots : plan().padded_slots();
  }
};

class Pack : public Halide::Generator<Pack> {
 public:
  In<2> matrix{"matrix"};  // (depth, feature)
  GeneratorInput<int32_t> width{"width"};
  GeneratorInput<int32_t> group{"group"};
  Out<4> panels{"panels"};

  void generate() {
    panels = fused::packed(matrix, matrix.height(), width, group);
    start_at_zero(matrix, panels);
  }
};

class Weigh : public FusedKernel<Weigh> {
 public:
  GeneratorInput<int32_t> count{"count"};
  In<2> x{"x"};
  In<4> keys{"keys"};
  In<1> bias{"bias"};
  Out<2> shares{"shares"};
  Out<1> peak{"peak"};
  Out<1> total{"total"};

  void generate() {
    const FusedPlan sizes = plan();
    const Expr live = chunk_tokens(count);
    fused::Weigh stages(sizes, x, live, memory_of(keys, bias, sizes.keys()), constants(),
                        kExponential);
    make_rows(x, sizes.keys().depth, live, sizes.channels);
    shares = stages.shares;
    lay_out_shares(shares, live);
    give(peak, stages.peak, {slots_computed()});
    give(total, stages.total, {slots_computed()});
    place(stages);
    target_schedule().prefetch(get_pipeline(), Halide::ImageParam(keys).name(),
                               Halide::ImageParam(x).name(), sizes.channels, sizes.keys(),
                               sizes.key_tile, sizes.scores_tokens_in_lanes());
  }
};

class Level : public FusedKernel<Level> {
 public:
  GeneratorInput<int32_t> count{"count"};
  In<2> peaks{"peaks"};
  In<2> totals{"totals"};
  In<4> values{"values"};
  In<1> bias{"bias"};
  Out<1> level{"level"};
  Out<4> scaled_values{"scaled_values"};

  void generate() {
    const FusedPlan sizes = plan();
    const Expr chunks = tokens > 0 ? Expr(in_multiples(tokens, chunk) / chunk) : Expr(count);
    const Panels shape = sizes.values();
    fused::Level stages(sizes, with_axes(peaks), with_axes(totals), chunks,
                        memory_of(values, bias, shape), constants(), kExponential);
    for (In<2>* sums : {&peaks, &totals}) make_dense(*sums, {sizes.padded_slots(), chunks});
    give(level, stages.columns.level, {sizes.padded_slots()});
    give(scaled_values, stages.scaled_values,
         {shape.group, shape.width, shape.depth / shape.group, shape.count()});
    place(stages);
  }
};

class ReadOut : public FusedKernel<ReadOut> {
 public:
  GeneratorInput<int32_t> count{"count"};
  In<2> shares{"shares"};
  In<1> peak{"peak"};
  In<1> level{"level"};
  In<4> values{"values"};
  In<1> bias{"bias"};
  Out<2> y{"y"};

  void generate() {
    const FusedPlan sizes = plan();
    const Expr live = chunk_tokens(count);
    fused::ReadOut stages(sizes, with_axes(shares), live, peak, level,
                          memory_of(values, bias, sizes.values()), constants(), kExponential);
    y = stages.y;
    lay_out_shares(shares, live);
    for (In<1>* line : {&peak, &level}) make_dense(*line, {sizes.padded_slots()});
    make_rows(y, sizes.values().features, live, sizes.out_channels);
    place(stages);
    target_schedule().prefetch(get_pipeline(), Halide::ImageParam(values).name(),
                               Halide::OutputImageParam(y).name(), sizes.out_channels,
                               sizes.values(), sizes.value_tile, sizes.reads_out_tokens_in_lanes());
  }
};

// The same stages on a whole sample, with no schedule: an autoscheduler gives one.
class Whole : public FusedKernel<Whole> {
 public:
  In<2> x{"x"};
  In<4> keys{"keys"};
  In<1> key_bias{"key_bias"};
  In<4> values{"values"};
  In<1> value_bias{"value_bias"};
  Out<2> y{"y"};

  void generate() {
    const FusedPlan sizes = plan();
    const fused::Weigh first(sizes, x, sizes.tokens, memory_of(keys, key_bias, sizes.keys()),
                             constants(), kExponential);
    fused::Memory memory = memory_of(values, value_bias, sizes.values());
    Func level;
    if (first.total.defined()) {
      const auto one_chunk = [](const Func& sums) {
        return sums.defined() ? define("one_chunk", {column, row}, sums(column)) : sums;
      };
      const fused::Level between(sizes, one_chunk(first.peak), one_chunk(first.total), 1, memory,
                                 constants(), kExponential);
      level = between.columns.level;
      if (sizes.scales_values) memory.panels = between.scaled_values;
    }
    y = fused::ReadOut(sizes, first.shares, sizes.tokens, first.peak, level, memory, constants(),
                       kExponential)
            .y;
    make_rows(x, sizes.keys().depth, sizes.tokens, sizes.channels);
    make_rows(y, sizes.values().features, sizes.tokens, sizes.out_channels);

    x.set_estimates({{0, sizes.keys().depth}, {0, sizes.tokens}});
    y.set_estimates({{0, sizes.values().features}, {0, sizes.tokens}});
    estimate(keys, key_bias, sizes.keys());
    estimate(values, value_bias, sizes.values());
    for (GeneratorInput<float>* floor : {&column_floor, &row_floor, &row_eps})
      floor->set_estimate(0);
    scale.set_estimate(1);
    scratch.set_estimate(nullptr);
  }

 private:
  static void estimate(In<4>& panels, In<1>& bias, const Panels& shape) {
    panels.set_estimates({{0, 1}, {0, shape.width}, {0, shape.depth}, {0, 1}});
    bias.set_estimates({{0, shape.width}});
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::Pack, fused_pack)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Weigh, fused_weigh)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Level, fused_level)
HALIDE_REGISTER_GENERATOR(extattn::kernels::ReadOut, fused_read_out)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Whole, fused_whole)
