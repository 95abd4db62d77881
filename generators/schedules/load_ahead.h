// Hides the wait for global memory behind a product's arithmetic.
//
// A loop that stages operands loads, waits, stores to shared memory and only then multiplies. This
// lowering pass makes each step store what the step before it loaded into registers, and start the
// next step's loads before it multiplies. Halide has no directive for that.
#pragma once

#include <Halide.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace extattn::schedules {

class LoadAhead final : public Halide::Internal::IRMutator {
 public:
  // `loop` ends the loop's name. `stages` are the Funcs that it stores to shared memory.
  LoadAhead(std::string loop, std::vector<std::string> stages)
      : loop_(std::move(loop)), stages_(std::move(stages)) {}

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Stmt visit(const Halide::Internal::For* loop) override {
    using namespace Halide::Internal;
    if (!loop->name.ends_with(loop_)) return IRMutator::visit(loop);
    current_ = loop;
    const Stmt rotated = IRMutator::visit(loop);
    current_ = nullptr;
    Stmt result = Block::make(load_step(0, loop->name, loop->min), rotated);
    for (const Ahead& each : std::exchange(ahead_, {})) {
      const Halide::Type type = each.load.type();
      result =
          Allocate::make(each.name, type.element_of(), Halide::MemoryType::Register, {type.lanes()},
                         const_true(), Block::make(result, Free::make(each.name)));
    }
    return result;
  }

  Stmt visit(const Halide::Internal::ProducerConsumer* node) override {
    using namespace Halide::Internal;
    if (current_ == nullptr || !node->is_producer || std::ranges::count(stages_, node->name) == 0) {
      return IRMutator::visit(node);
    }
    const size_t first = ahead_.size();
    is_staging_ = true;
    const Stmt stores = IRMutator::visit(node);
    is_staging_ = false;
    const Expr next = Variable::make(Halide::Int(32), current_->name) + 1;
    return Block::make(stores, IfThenElse::make(next < current_->min + current_->extent,
                                                load_step(first, current_->name, next)));
  }

  Stmt visit(const Halide::Internal::LetStmt* let) override { return visit_let(let); }
  Expr visit(const Halide::Internal::Let* let) override { return visit_let(let); }

  Expr visit(const Halide::Internal::Load* load) override {
    return is_staging_ && load->param.defined() ? from_register(load) : IRMutator::visit(load);
  }

  // A load that is guarded moves with its guard.
  Expr visit(const Halide::Internal::Call* call) override {
    const bool is_guard = call->is_intrinsic(Halide::Internal::Call::if_then_else);
    struct FindsLoad final : Halide::Internal::IRVisitor {
      bool found = false;

     protected:
      using IRVisitor::visit;
      void visit(const Halide::Internal::Load* load) override { found |= load->param.defined(); }
    } search;
    if (is_staging_ && is_guard) call->accept(&search);
    return search.found ? from_register(call) : IRMutator::visit(call);
  }

 private:
  struct Ahead {
    std::string name;
    Expr load;
  };

  template <typename Let>
  decltype(Let::body) visit_let(const Let* let) {
    if (current_ != nullptr) {
      lets_[let->name] = Halide::Internal::substitute(lets_, let->value);
    }
    return IRMutator::visit(let);
  }

  static Expr whole(Halide::Type type) {
    return type.is_vector() ? Halide::Internal::Ramp::make(0, 1, type.lanes()) : Expr(0);
  }

  Expr from_register(const Expr& load) {
    using namespace Halide::Internal;
    ahead_.push_back({unique_name("ahead"), substitute(lets_, load)});
    const Halide::Type type = load.type();
    return Load::make(type, ahead_.back().name, whole(type), {}, {}, const_true(type.lanes()), {});
  }

  [[nodiscard]] Stmt load_step(size_t first, const std::string& loop, const Expr& step) const {
    using namespace Halide::Internal;
    std::vector<Stmt> stores;
    for (size_t i = first; i < ahead_.size(); ++i) {
      const Halide::Type type = ahead_[i].load.type();
      stores.push_back(Store::make(ahead_[i].name, substitute(loop, step, ahead_[i].load),
                                   whole(type), {}, const_true(type.lanes()), {}));
    }
    return Block::make(stores);
  }

  std::string loop_;
  std::vector<std::string> stages_;
  const Halide::Internal::For* current_ = nullptr;
  bool is_staging_ = false;
  std::map<std::string, Expr> lets_;  // in terms of what is known outside the loop
  std::vector<Ahead> ahead_;
};

}  // namespace extattn::schedules
