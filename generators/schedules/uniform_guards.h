// Vectorising widens a guard that all lanes share, and Halide's OpenCL takes no vector of guards.
// This lowering pass narrows it again.
#pragma once

#include <Halide.h>

#include "generators/algorithm/pieces.h"

namespace extattn::schedules {

class UniformGuards final : public Halide::Internal::IRMutator {
 protected:
  using IRMutator::visit;

  Halide::Expr visit(const Halide::Internal::Call* call) override {
    using namespace Halide::Internal;
    const auto* guard =
        call->is_intrinsic(Call::if_then_else) ? call->args[0].as<Broadcast>() : nullptr;
    if (guard == nullptr) return IRMutator::visit(call);
    return algorithm::only_if(guard->value, mutate(call->args[1]), mutate(call->args[2]));
  }
};

}  // namespace extattn::schedules
