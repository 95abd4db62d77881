// Gives a step of a product to the tensor cores, and keeps about 20 of f32's 24 bits.
//
// They multiply TF32, which keeps 11 bits of a float. With a = high + low, one TF32 instruction
// finds high_a * high_b, and one in bf16 finds a * low_b + low_a * b, which needs few bits. They
// also round their sums towards zero, so each step starts from zero and is added to the total
// apart.
//
// This lowering pass replaces the loop over a step's depth. In each 16 x 16 unit of the product,
// lane 4g + t of a warp must own rows 2g and 2g + 1, in that order, and columns 4t to 4t + 3.
#pragma once

#include <Halide.h>

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "generators/schedules/ptx_instructions.h"

namespace extattn::schedules {

class TensorCores final : public Halide::Internal::IRMutator {
 public:
  // `loop` ends the loop's name.
  explicit TensorCores(std::string loop) : loop_(std::move(loop)) {}

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Stmt visit(const Halide::Internal::For* loop) override {
    using namespace Halide::Internal;
    if (loop->for_type == ForType::GPUThread) thread_ = Variable::make(Halide::Int(32), loop->name);
    if (!loop->name.ends_with(loop_)) return IRMutator::visit(loop);
    depth_ = loop->name;
    Updates updates;
    substitute_in_all_lets(loop->body).accept(&updates);
    const std::vector<Update>& rows = updates.found;

    // Each unit is two instructions wide: one has the even columns, and one the odd.
    std::vector<Sums> sums(rows.size(), {0.0F, 0.0F, 0.0F, 0.0F});
    const Expr group = (thread_ / 4) % 8;
    const Expr in_group = thread_ % 4;
    for (int start = 0; start < as_const_int(loop->extent).value_or(0); start += 8) {
      const Expr first = start + (2 * in_group);
      for (size_t i = 0; i < rows.size(); i += 2) {
        const auto* own = rows[i].tokens->index.as<Ramp>();
        const Expr even = own->base + (((2 * group) - (4 * in_group)) * own->stride);
        const Square left =
            load(*rows[i].weight, rows[i].weight->index, first, rows[i + 1].weight->index, kLeft);
        const Square right = load(*rows[i].tokens, even, first, even + own->stride, kRight);
        for (size_t odd = 0; odd < 2; ++odd) {
          sums[i + odd] = multiply(ptx::kMultiplyBf16, left.low, right.low[odd], sums[i + odd]);
          sums[i + odd] = multiply(ptx::kMultiplyTf32, left.high, right.high[odd], sums[i + odd]);
        }
      }
    }
    return add_to_totals(rows, sums);
  }

 private:
  using Load = Halide::Internal::Load;
  using Store = Halide::Internal::Store;
  using Pair = std::array<Expr, 2>;
  using Sums = std::array<Expr, 4>;
  enum Side : std::uint8_t { kLeft, kRight };

  // total += weight * tokens, for one row's vector.
  struct Update {
    Stmt kept;
    const Store* store = nullptr;
    const Load* total = nullptr;
    const Load* weight = nullptr;
    const Load* tokens = nullptr;
  };

  struct Updates final : Halide::Internal::IRVisitor {
    std::vector<Update> found;

   protected:
    using IRVisitor::visit;
    void visit(const Store* store) override {
      found.push_back({store, store});
      store->value.accept(this);
    }
    void visit(const Load* load) override {
      Update& update = found.back();
      const Load*& operand = load->type.is_vector() ? update.tokens : update.weight;
      (load->name == update.store->name ? update.total : operand) = load;
    }
  };

  // Two lines of an operand, each at two depths.
  struct Square {
    std::array<Pair, 2> high;
    std::array<Pair, 2> low;  // beside the whole value, in bf16
  };

  Expr named(const Expr& value) {
    lets_.emplace_back(Halide::Internal::unique_name('f'), value);
    return Halide::Internal::Variable::make(value.type(), lets_.back().first);
  }

  static Expr lane_of(const Expr& vector, int lane) {
    return Halide::Internal::Shuffle::make_extract_element(vector, lane);
  }

  // Two loads of two, along whichever axis is dense.
  Square load(const Load& like, const Expr& line, const Expr& depth, const Expr& next_line,
              Side side) {
    using namespace Halide::Internal;
    const auto at = [&](const Expr& index, const Expr& k) {
      return simplify(lower_intrinsics(substitute(depth_, k, index)));
    };
    const Expr start = at(line, depth);
    if (const auto known = loaded_[side].find(start); known != loaded_[side].end())
      return known->second;
    const bool is_dense_in_depth = is_const_one(at(at(line, 1) - at(line, 0), 0));
    // As one integer, which LLVM does not split.
    const auto two = [&](const Expr& index) {
      const Expr both =
          Load::make(Halide::UInt(64), like.name, simplify(index / 2), {}, {}, const_true(), {});
      return named(Halide::reinterpret(Halide::Float(32, 2), both));
    };
    const Pair runs{two(start),
                    two(is_dense_in_depth ? at(next_line, depth) : at(line, depth + 1))};
    Square square;
    for (int i = 0; i < 2; ++i) {
      for (int k = 0; k < 2; ++k) {
        const Expr whole = is_dense_in_depth ? lane_of(runs[i], k) : lane_of(runs[k], i);
        const Expr rounded = (Halide::reinterpret<uint32_t>(whole) + 0x1000) & Expr(0xFFFFE000U);
        square.high[i][k] = named(Halide::reinterpret<float>(rounded));
        Pair halves{whole, whole - square.high[i][k]};
        if (side == kRight) std::swap(halves[0], halves[1]);
        square.low[i][k] = named(
            Call::make(Halide::UInt(32), ptx::kPackBf16, {halves[0], halves[1]}, Call::PureExtern));
      }
    }
    return loaded_[side][start] = square;
  }

  Sums multiply(const char* instruction, const std::array<Pair, 2>& left, const Pair& right,
                const Sums& sums) {
    using namespace Halide::Internal;
    std::vector<Expr> operands{left[0][0], left[1][0], left[0][1], left[1][1], right[0], right[1]};
    operands.insert(operands.end(), sums.begin(), sums.end());
    // Not pure, so that nothing moves it to where only some of the warp runs.
    const Expr all = named(Halide::reinterpret(
        Halide::Float(32, 4), Call::make(Halide::UInt(128), instruction, operands, Call::Extern)));
    return {lane_of(all, 0), lane_of(all, 1), lane_of(all, 2), lane_of(all, 3)};
  }

  Stmt add_to_totals(const std::vector<Update>& rows, const std::vector<Sums>& sums) {
    using namespace Halide::Internal;
    std::vector<Stmt> stores;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Sums& even = sums[i - (i % 2)];
      const Sums& odd = sums[i - (i % 2) + 1];
      const size_t first = 2 * (i % 2);
      const Expr step =
          Shuffle::make_concat({even[first], odd[first], even[first + 1], odd[first + 1]});
      const Store& store = *rows[i].store;
      stores.push_back(Store::make(store.name, Expr(rows[i].total) + step, store.index, {},
                                   store.predicate, {}));
    }
    Stmt result = Block::make(stores);
    for (; !lets_.empty(); lets_.pop_back())
      result = LetStmt::make(lets_.back().first, lets_.back().second, result);
    loaded_ = {};
    return result;
  }

  std::string loop_;
  Expr thread_;
  std::string depth_;
  std::vector<std::pair<std::string, Expr>> lets_;
  std::array<std::map<Expr, Square, Halide::Internal::IRDeepCompare>, 2> loaded_;
};

}  // namespace extattn::schedules
