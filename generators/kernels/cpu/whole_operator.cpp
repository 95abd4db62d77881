// External Attention on one sample as a single pipeline with no schedule, for Halide's
// autoschedulers. The tuner times what they make of it as a baseline.
#include <algorithm>

#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {
namespace {

class WholeOperator : public Halide::Generator<WholeOperator> {
 public:
  Halide::GeneratorParam<int> tokens{"tokens", 1};
  Halide::GeneratorParam<int> channels{"channels", 1};
  Halide::GeneratorParam<int> out_channels{"out_channels", 1};
  Halide::GeneratorParam<int> slots{"slots", 1};
  Halide::GeneratorParam<int> heads{"heads", 1};
  Halide::GeneratorParam<std::string> head_mode{"head_mode", "full"};
  Halide::GeneratorParam<std::string> norm{"norm", kNormNames[0]};
  Halide::GeneratorParam<double> eps{"eps", 0};
  Halide::GeneratorParam<bool> scale_by_tokens{"scale_by_tokens", false};

  In<2> x{"x"};
  In<2> mk{"mk"};  // the memories' rows follow one another
  In<2> mv{"mv"};
  In<1> key_bias{"key_bias"};
  In<1> value_bias{"value_bias"};
  Out<2> y{"y"};

  void generate() {
    const bool is_full = head_mode.value() == "full";
    const bool is_shared = head_mode.value() == "shared";
    const int inputs = is_full ? channels.value() : channels.value() / heads.value();
    const Halide::Var head{"head"};
    const Halide::Var channel{"channel"};

    const Halide::RDom k(0, inputs, "k");
    const Expr slot = is_shared ? Expr(row) : (head * slots) + row;
    const algorithm::Product similarity = algorithm::multiply(
        "similarity", k, mk(k, slot), x(is_full ? Expr(k) : (head * inputs) + k, column),
        {column, row, head});
    const Func attention = algorithm::attention_of(
        define("scores", {column, row, head}, value(similarity.total) + key_bias(slot)),
        {{row, slots}, {column, tokens}},
        steps_of(std::ranges::find(kNormNames, norm.value()) - kNormNames.begin(), eps),
        scale_by_tokens ? static_cast<float>(tokens.value()) : 1.0F, kExponential);

    const Halide::RDom s(0, slots, 0, is_full ? heads.value() : 1, "s");
    const Expr output = is_shared ? channel % inputs : Expr(channel);
    const algorithm::Product mixed = algorithm::multiply(
        "mixed", s, mv((s.y * slots) + s.x, output),
        attention(column, s.x, is_full ? Expr(s.y) : channel / inputs), {channel, column});
    y(channel, column) = value(mixed.total) + value_bias(output);

    const int all_slots = slots.value() * heads.value();
    x.set_estimates({{0, channels}, {0, tokens}});
    mk.set_estimates({{0, inputs}, {0, all_slots}});
    mv.set_estimates({{0, all_slots}, {0, out_channels}});
    key_bias.set_estimates({{0, all_slots}});
    value_bias.set_estimates({{0, out_channels}});
    y.set_estimates({{0, out_channels}, {0, tokens}});
    y.dim(0).set_bounds(0, out_channels).dim(1).set_bounds(0, tokens);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::WholeOperator, whole_operator)
