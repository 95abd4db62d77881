// The schedule for NEON: the shared one, with products that multiply by an element of a register.
//
// A broadcast takes one of a core's two vector pipes, which would cost a tile a fifth of its time.
// The cores also decode too few instructions for x86's prefetches to come free.
#include <memory>
#include <string>

#include "generators/schedules/cpu.h"
#include "generators/schedules/shuffles.h"

namespace extattn::schedules {
namespace {

// Keeps LLVM from loading a word by broadcasting it.
class WordsByElement final : public Halide::Internal::IRMutator {
 protected:
  using IRMutator::visit;

  // A fence costs no instruction.
  Halide::Expr visit(const Halide::Internal::Broadcast* broadcast) override {
    using namespace Halide::Internal;
    const Halide::Expr& word = broadcast->value;
    if (word.type() != Halide::Float(32) || word.as<Load>() == nullptr)
      return IRMutator::visit(broadcast);
    return Broadcast::make(
        Call::make(word.type(), "llvm.arithmetic.fence.f32", {word}, Call::PureExtern),
        broadcast->lanes);
  }

  // sdot takes the first of two words as it lies. Operands in bytes are in the runtime's own
  // memory, which has a word to spare.
  Halide::Expr visit(const Halide::Internal::Load* load) override {
    using namespace Halide::Internal;
    const auto* bytes = load->index.as<Ramp>();
    if (load->type != Halide::Int(8, 4) || bytes == nullptr || !is_const_one(bytes->stride))
      return IRMutator::visit(load);
    const std::string name = unique_name("two_words");
    const Halide::Expr two_words =
        Load::make(Halide::Int(8, 8), load->name, Ramp::make(bytes->base, bytes->stride, 8),
                   load->image, load->param, const_true(8), load->alignment);
    return Let::make(name, two_words,
                     Shuffle::make_slice(Variable::make(two_words.type(), name), 0, 1, 4));
  }
};

class Arm final : public CpuSchedule {
 public:
  using CpuSchedule::CpuSchedule;

  void prefetch(Halide::Pipeline /*pipeline*/, const std::string& /*buffer*/,
                const Walk& /*walk*/) const override {}

  void finish(Halide::Pipeline pipeline) const override {
    pipeline.add_custom_lowering_pass(new Shuffles);
    pipeline.add_custom_lowering_pass(new WordsByElement);
  }
};

}  // namespace

std::unique_ptr<CpuSchedule> arm(const Halide::Target& target, Tile tile) {
  return std::make_unique<Arm>(target, tile);
}

}  // namespace extattn::schedules
