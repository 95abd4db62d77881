// A lowering pass after which a kernel takes plain pointers in place of Halide's buffers, which
// take longer to fill in than a small kernel takes to run. Constraints must state each buffer's
// shape.
#pragma once

#include <Halide.h>

#include <stdexcept>

namespace extattn::schedules {

class PlainPointers final : public Halide::Internal::IRMutator {
 protected:
  using IRMutator::visit;

  Halide::Expr visit(const Halide::Internal::Call* call) override {
    if (call->name == Halide::Internal::Call::buffer_get_host)
      return Halide::reinterpret(Halide::Handle(), call->args[0]);
    if (call->name.starts_with("_halide_buffer_"))
      throw std::logic_error("a kernel on plain pointers calls " + call->name);
    return IRMutator::visit(call);
  }
};

}  // namespace extattn::schedules
