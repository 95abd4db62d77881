// A lowering pass for what Halide 21 would do slowly on HVX.
#pragma once

#include <Halide.h>

#include <bit>
#include <cstdint>
#include <vector>

#include "generators/plan/constants.h"

namespace extattn::schedules {

class HvxInstructions final : public Halide::Internal::IRMutator {
 protected:
  using Expr = Halide::Expr;
  using IRMutator::visit;

  Expr visit(const Halide::Internal::Mul* product) override {
    using namespace Halide::Internal;
    const auto factor = static_cast<std::uint32_t>(as_const_int(product->b).value_or(0));
    if (!is_words(product->type) || !std::has_single_bit(factor)) return IRMutator::visit(product);
    return shifted_up(product->a, std::countr_zero(factor));
  }

  Expr visit(const Halide::Internal::Call* call) override {
    using namespace Halide::Internal;
    if (!is_words(call->type) || !call->is_intrinsic(Call::shift_left))
      return IRMutator::visit(call);
    const auto bits = as_const_uint(simplify(call->args[1]));
    return bits ? shifted_up(call->args[0], *bits) : IRMutator::visit(call);
  }

  // A part of a vector would go through the scalar unit. Rows are padded, so it gets zeros after
  // it.
  Halide::Internal::Stmt visit(const Halide::Internal::Store* store) override {
    using namespace Halide::Internal;
    const Halide::Type type = store->value.type();
    const int lanes = 4 * kFixedLanes / type.bytes();
    const auto* const dense = store->index.as<Ramp>();
    const Call* const narrowed = Call::as_intrinsic(store->value, {Call::saturating_cast});
    if (dense == nullptr || narrowed == nullptr || type.lanes() >= lanes)
      return IRMutator::visit(store);
    std::vector<Expr> parts(lanes / type.lanes(), make_zero(narrowed->args[0].type()));
    parts.front() = mutate(narrowed->args[0]);
    return Store::make(store->name,
                       Halide::saturating_cast(type.with_lanes(lanes), Shuffle::make_concat(parts)),
                       Ramp::make(dense->base, dense->stride, lanes), store->param,
                       const_true(lanes), store->alignment);
  }

 private:
  static bool is_words(Halide::Type type) { return type.is_vector() && type.bits() == 32; }

  // Halide turns a shift by a constant into two multiplications. It cannot see through this call,
  // which LLVM folds.
  Expr shifted_up(const Expr& words, std::uint64_t bits) {
    using Halide::Internal::Call;
    return mutate(words) << Call::make(Halide::UInt(32), "llvm.ctpop.i32", {Expr((1U << bits) - 1)},
                                       Call::PureExtern);
  }
};

}  // namespace extattn::schedules
