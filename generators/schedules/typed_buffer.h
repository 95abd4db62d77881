// Lets a buffer that a kernel declares as f32 hold bf16 or fp16, as a parameter says at run time.
// A kernel for each type would triple the GPU's code, and a branch that all threads agree on is
// nearly free.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>
#include <vector>

#include "generators/algorithm/half_floats.h"

namespace extattn::schedules {

class TypedBuffer final : public Halide::Internal::IRMutator {
 public:
  // `type` is an extattn_type. A vector must be aligned to its own size.
  TypedBuffer(std::string buffer, const Halide::Expr& type, bool has_fp16)
      : buffer_(std::move(buffer)),
        is_half_(type != 0),
        is_bfloat_(type == 1),
        has_fp16_(has_fp16) {}

  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::mutate;

  // One branch serves as many stores as it can.
  Stmt mutate(const Stmt& stmt) override {
    if (!stmt.defined() || is_in_branch_ || !can_branch_around(stmt))
      return IRMutator::mutate(stmt);
    is_in_branch_ = stores_halves_ = true;
    const Stmt as_halves = IRMutator::mutate(stmt);
    stores_halves_ = false;
    const Stmt as_floats = IRMutator::mutate(stmt);
    is_in_branch_ = false;
    return Halide::Internal::IfThenElse::make(is_half_, as_halves, as_floats);
  }

 protected:
  using IRMutator::visit;

  // Only the load is under the guard, so that nothing waits for it there.
  Expr visit(const Halide::Internal::Load* load) override {
    using namespace Halide::Internal;
    if (load->name != buffer_) return IRMutator::visit(load);
    const int lanes = load->type.lanes();
    const Halide::Type words = Halide::UInt(32, lanes);
    const Expr bits = Variable::make(words, unique_name("bits"));
    std::vector<Expr> values;
    for (int lane = 0; lane < lanes; ++lane) {
      const Expr word = lanes > 1 ? Shuffle::make_extract_element(bits, lane / 2) : bits;
      const Expr half = Halide::cast<uint16_t>(word >> (16 * (lane % 2)));
      values.push_back(converted(algorithm::widened_half(half, is_bfloat_)));
    }
    const Expr whole =
        Load::make(words, buffer_, load->index, {}, load->param, load->predicate, load->alignment);
    return Let::make(bits.as<Variable>()->name, algorithm::only_if(is_half_, halves(*load), whole),
                     algorithm::only_if(is_half_, Shuffle::make_concat(values),
                                        Halide::reinterpret(load->type, bits)));
  }

  Stmt visit(const Halide::Internal::Store* store) override {
    using namespace Halide::Internal;
    if (store->name != buffer_ || !stores_halves_) return IRMutator::visit(store);
    const Expr value = Variable::make(store->value.type(), unique_name("stored"));
    const Expr half = Let::make(value.as<Variable>()->name, mutate(store->value),
                                converted(algorithm::rounded_to_half(value, is_bfloat_)));
    return Store::make(buffer_, half, store->index, store->param, store->predicate, {});
  }

 private:
  // Whether it stores to the buffer, and is one thread's own work.
  [[nodiscard]] bool can_branch_around(const Stmt& stmt) const {
    using namespace Halide::Internal;
    struct Search final : IRVisitor {
      std::string buffer;
      bool has_store = false;
      bool is_shared = false;

     protected:
      using IRVisitor::visit;
      void visit(const Store* store) override { has_store |= store->name == buffer; }
      void visit(const Call* call) override {
        is_shared |= call->is_intrinsic(Call::gpu_thread_barrier);
      }
      void visit(const Free* /*free*/) override { is_shared = true; }
      void visit(const For* loop) override {
        is_shared |= is_gpu(loop->for_type);
        IRVisitor::visit(loop);
      }
    } search;
    search.buffer = buffer_;
    stmt.accept(&search);
    return search.has_store && !search.is_shared;
  }

  // In the first bits of as many words as the load has lanes.
  [[nodiscard]] Expr halves(const Halide::Internal::Load& load) const {
    using namespace Halide::Internal;
    const int lanes = load.type.lanes();
    const Expr index = lanes > 1 ? simplify(load.index.as<Ramp>()->base / lanes) : load.index;
    const Expr bits =
        Load::make(Halide::UInt(16 * lanes), buffer_, index, {}, load.param, const_true(), {});
    std::vector<Expr> words(lanes, Halide::cast<uint32_t>(0));
    if (lanes == 1) return Halide::cast<uint32_t>(bits);
    const Expr once = Variable::make(bits.type(), unique_name("halves"));
    for (int i = 0; i < lanes / 2; ++i) words[i] = Halide::cast<uint32_t>(once >> (32 * i));
    return Let::make(once.as<Variable>()->name, bits, Shuffle::make_concat(words));
  }

  // Halide's OpenCL needs an extension for fp16, which PoCL lacks.
  [[nodiscard]] Expr converted(const Expr& conversion) const {
    using namespace Halide::Internal;
    struct InIntegers final : IRMutator {
     protected:
      using IRMutator::visit;
      Expr visit(const Cast* cast) override {
        const bool has_half =
            cast->type == Halide::Float(16) || cast->value.type() == Halide::Float(16);
        return has_half ? lower_float16_cast(cast) : IRMutator::visit(cast);
      }
    };
    return has_fp16_ ? conversion
                     : simplify(substitute_in_all_lets(InIntegers().mutate(conversion)));
  }

  std::string buffer_;
  Expr is_half_;
  Expr is_bfloat_;
  bool has_fp16_;
  bool is_in_branch_ = false;
  bool stores_halves_ = false;
};

}  // namespace extattn::schedules
