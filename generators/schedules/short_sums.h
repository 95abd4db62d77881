// A lowering pass for products whose Numbers have short sums.
//
// AVX2 multiplies bytes into 16-bit sums, and widening those takes a multiplier too. Adding two
// words' sums first saves one multiplication in four. Halide cannot know that they fit.
#pragma once

#include <Halide.h>

#include <vector>

namespace extattn::schedules {

class ShortSums final : public Halide::Internal::IRMutator {
 protected:
  using Expr = Halide::Expr;
  using VectorReduce = Halide::Internal::VectorReduce;
  using IRMutator::visit;

  Expr visit(const VectorReduce* sum) override {
    struct FindsProducts final : Halide::Internal::IRVisitor {
      std::vector<Expr> found;

     protected:
      using IRVisitor::visit;
      void visit(const Halide::Internal::Call* call) override {
        if (call->is_intrinsic(Halide::Internal::Call::widening_mul)) {
          found.emplace_back(call);
        } else {
          IRVisitor::visit(call);
        }
      }
    } products;
    Halide::Internal::substitute_in_all_lets(sum->value).accept(&products);
    const int halves = 2 * sum->type.lanes();
    const auto of_word = [&](size_t word) {
      return VectorReduce::make(VectorReduce::SaturatingAdd, products.found.at(word), halves);
    };
    // They never saturate, but LLVM would be free to widen a plain addition.
    const Expr both = Halide::saturating_add(of_word(0), of_word(1));
    return VectorReduce::make(VectorReduce::Add, Halide::cast(Halide::Int(32, halves), both),
                              sum->type.lanes());
  }
};

}  // namespace extattn::schedules
