// A lowering pass that does arithmetic on vectors of floats with integers, since HVX has no floats.
// A vector of 32 rows then takes about as long as one row takes the scalar unit.
//
// A result is within two steps of the exact one. One that is too small to be normal is zero, and
// one that has met an infinity is infinite.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "generators/algorithm/fixed_point.h"

namespace extattn::schedules {

namespace steps = algorithm::fixed;

// A vector of floats, each of which is  mantissa * 2^(exponent - kUnit).
class SoftFloat {
 public:
  using Expr = Halide::Expr;

  explicit SoftFloat(const Expr& floats)
      : bits_(Halide::reinterpret(floats.type().with_code(Halide::Type::Int), floats)),
        exponent_((bits_ >> 23) & kInfinite),
        mantissa_(Halide::select(exponent_ == 0, all(0), ((bits_ & 0x7FFFFF) | 0x800000) << 7)) {}

  static Expr from_integer(const Expr& x) { return joined(x, all(kUnit), steps::size_of(x)); }

  Expr operator<(const SoftFloat& other) const {
    return with_sign(bits_ & INT32_MAX) < other.with_sign(other.bits_ & INT32_MAX);
  }

  static Expr choose(const Expr& is_first, const SoftFloat& first, const SoftFloat& second) {
    return as_floats(Halide::select(is_first, first.bits_, second.bits_));
  }

  [[nodiscard]] Expr size() const { return as_floats(bits_ & INT32_MAX); }

  Expr operator+(const SoftFloat& other) const {
    const Expr exponent = Halide::max(exponent_, other.exponent_) + 1;
    const auto aligned = [&](const SoftFloat& x) {
      return x.with_sign(steps::shifted_down(x.mantissa_, exponent - x.exponent_));
    };
    const Expr sum = aligned(*this) + aligned(other);
    return joined(sum, unless_infinite(other, exponent), steps::size_of(sum));
  }

  Expr operator-(const SoftFloat& other) const {
    return *this + SoftFloat(as_floats(other.bits_ ^ INT32_MIN));
  }

  Expr operator*(const SoftFloat& other) const {
    return joined(bits_ ^ other.bits_, unless_infinite(other, exponent_ + other.exponent_ - 126),
                  steps::times(mantissa_, other.mantissa_));
  }

  Expr operator/(const SoftFloat& other) const {
    const Expr inverse = steps::reciprocal(Halide::max(other.mantissa_, 1 << 30), 3);
    return joined(bits_ ^ other.bits_, unless_infinite(other, exponent_ - other.exponent_ + 128),
                  steps::times(mantissa_, inverse));
  }

  // Within 4%, by halving the exponent.
  [[nodiscard]] Expr about_square_root() const { return as_floats((bits_ >> 1) + 0x1FBD1DF5); }

 private:
  static constexpr int kInfinite = 255;
  static constexpr int kUnit = 127 + 30;

  static Expr all(int value) { return Halide::cast(Halide::Int(32, kFixedLanes), value); }

  static Expr as_floats(const Expr& bits) {
    return Halide::reinterpret(bits.type().with_code(Halide::Type::Float), bits);
  }

  // The mantissa is any integer that is not negative, and `sign` has the result's.
  static Expr joined(const Expr& sign, const Expr& exponent, const Expr& mantissa) {
    const Expr room = steps::headroom(mantissa);
    const Expr own = exponent - room;
    // The mantissa's leading one adds one more to the exponent.
    const Expr size = ((own - 1) << 23) + (((steps::shifted_up(mantissa, room) >> 6) + 1) >> 1);
    const Expr infinity = all(kInfinite << 23);
    const Expr bits = Halide::select(exponent >= 4 * kInfinite, infinity, mantissa == 0 || own <= 0,
                                     all(0), own >= kInfinite, infinity, size);
    return as_floats(bits | (sign & INT32_MIN));
  }

  [[nodiscard]] Expr unless_infinite(const SoftFloat& other, const Expr& exponent) const {
    return Halide::select(Halide::max(exponent_, other.exponent_) == kInfinite, all(4 * kInfinite),
                          exponent);
  }

  [[nodiscard]] Expr with_sign(const Expr& size) const {
    return Halide::select(bits_ < 0, -size, size);
  }

  Expr bits_;
  Expr exponent_;
  Expr mantissa_;
};

class FloatsInIntegers final : public Halide::Internal::IRMutator {
 protected:
  using Call = Halide::Internal::Call;
  using Expr = Halide::Expr;
  using LetStmt = Halide::Internal::LetStmt;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Stmt visit(const Halide::Internal::Store* op) override {
    return after_names(IRMutator::visit(op));
  }

  Stmt visit(const LetStmt* op) override {
    const Stmt body = mutate(op->body);
    return after_names(LetStmt::make(op->name, mutate(op->value), body));
  }

  Expr visit(const Halide::Internal::Let* op) override {
    if (op->type.is_scalar()) return op;
    named(op->value, op->name);
    return mutate(op->body);
  }

  Expr visit(const Halide::Internal::Add* op) override { return lower(op, std::plus{}); }
  Expr visit(const Halide::Internal::Sub* op) override { return lower(op, std::minus{}); }
  Expr visit(const Halide::Internal::Mul* op) override { return lower(op, std::multiplies{}); }
  Expr visit(const Halide::Internal::Div* op) override { return lower(op, std::divides{}); }

  Expr visit(const Halide::Internal::Min* op) override {
    return lower(op, [](const auto& a, const auto& b) { return SoftFloat::choose(a < b, a, b); });
  }
  Expr visit(const Halide::Internal::Max* op) override {
    return lower(op, [](const auto& a, const auto& b) { return SoftFloat::choose(a < b, b, a); });
  }

  Expr visit(const Halide::Internal::Cast* op) override {
    if (is_soft(op->type)) return SoftFloat::from_integer(named(op->value));
    return IRMutator::visit(op);
  }

  Expr visit(const Call* op) override {
    if (op->args.empty() || !is_soft(op->args[0].type())) return IRMutator::visit(op);
    if (op->is_intrinsic(Call::abs)) return operand(op->args[0]).size();
    if (op->name == "sqrt_f32") return square_root(op->args[0]);
    return IRMutator::visit(op);
  }

 private:
  static bool is_soft(Halide::Type type) { return type.is_vector() && type.is_float(); }

  // By Heron's method.
  Expr square_root(const Expr& floats) {
    const Expr square = named(floats);
    Expr root = named(SoftFloat(square).about_square_root());
    for (int step = 0; step < 2; ++step) root = named((root + (square / root)) * 0.5F);
    return root;
  }

  SoftFloat operand(const Expr& floats) { return SoftFloat(named(floats)); }

  // Halide would expand a chain of names within one expression, in exponential time, so each is a
  // statement.
  Expr named(const Expr& value,
             const std::string& name = Halide::Internal::unique_name("operand")) {
    Expr lowered = Halide::Internal::common_subexpression_elimination(mutate(value));
    while (const auto* const let = lowered.as<Halide::Internal::Let>()) {
      names_.emplace_back(let->name, let->value);
      lowered = Expr(let->body);
    }
    names_.emplace_back(name, lowered);
    return Halide::Internal::Variable::make(value.type(), name);
  }

  Stmt after_names(Stmt statement) {
    for (; !names_.empty(); names_.pop_back())
      statement = LetStmt::make(names_.back().first, names_.back().second, statement);
    return statement;
  }

  template <typename Node, typename Operation>
  Expr lower(const Node* op, const Operation& operation) {
    if (!is_soft(op->type)) return IRMutator::visit(op);
    const SoftFloat first = operand(op->a);
    return named(operation(first, operand(op->b)));
  }

  std::vector<std::pair<std::string, Expr>> names_;
};

}  // namespace extattn::schedules
