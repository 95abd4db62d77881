// Prefetches the rows that later tiles will read, a little in each step of a product's inner loop.
//
// A tile reads its rows side by side, which hardware prefetchers follow badly. Halide 21's prefetch
// directive is no help: it issues bursts, skips three lines in four of a float buffer, and only has
// the non-temporal hint. So this is a lowering pass.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>

namespace extattn::schedules {

class PrefetchRows final : public Halide::Internal::IRMutator {
 public:
  // `buffer` is the product's left operand. It pays where its rows are dense.
  PrefetchRows(std::string buffer, int tile_rows)
      : buffer_(std::move(buffer)), tile_rows_(tile_rows) {}

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Expr visit(const Halide::Internal::Load* load) override {
    if (load->name == buffer_ && !first_index_.defined()) first_index_ = load->index;
    return IRMutator::visit(load);
  }

  // Only the innermost loop around the loads still finds their index.
  Stmt visit(const Halide::Internal::For* loop) override {
    using namespace Halide::Internal;
    Stmt body = mutate(loop->body);
    if (const Expr index = std::exchange(first_index_, {}); index.defined()) {
      // Step k is at k in the tile's first row, and has used up k * tile_rows of the tile's floats.
      const Expr step = Halide::cast<int64_t>(Variable::make(Halide::Int(32), loop->name));
      const Expr tile = Halide::cast<int64_t>(loop->extent) * tile_rows_;
      // Three tiles, or 4 KiB of short ones, take as long as a load from main memory.
      const Expr lead = Halide::max(tile * 3, 1024);
      body = Block::make(prefetch(index + (step * (tile_rows_ - 1)) + lead), body);
    }
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                     loop->device_api, body);
  }

 private:
  // It cannot fault, so it may point past the buffer.
  [[nodiscard]] Stmt prefetch(const Expr& index) const {
    using namespace Halide::Internal;
    const Expr start = Halide::reinterpret<int64_t>(Variable::make(Halide::Handle(), buffer_));
    const Expr address =
        Halide::reinterpret(Halide::Handle(), start + (index * int{sizeof(float)}));
    const int for_reading = 0;
    const int into_every_cache = 3;
    const int data = 1;
    // Halide links this LLVM intrinsic into every CPU module, so it can be called by name.
    return Evaluate::make(Call::make(Halide::Int(32), "llvm.prefetch.p0",
                                     {address, for_reading, into_every_cache, data}, Call::Extern));
  }

  std::string buffer_;
  int tile_rows_;
  Expr first_index_;
};

}  // namespace extattn::schedules
