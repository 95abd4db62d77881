// Prefetches a little in each step of a product's inner loop, so that memory works while the
// multipliers do.
//
// Halide 21's prefetch directive is no help: it issues bursts, skips three lines in four of a float
// buffer, and only has the non-temporal hint. So this is a lowering pass.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace extattn::schedules {

// Rows of a few cache lines each, in bytes. A dense stretch is rows of one line.
struct Walk {
  Halide::Expr start;
  Halide::Expr stride;
  Halide::Expr last;   // the offset of the last row
  Halide::Expr gap;    // to a second walk, which keeps in step
  Halide::Expr lines;  // in a row
};

// Each step of the innermost loop that reads a buffer takes a row, and each tile one line of it.
class PrefetchWalk final : public Halide::Internal::IRMutator {
 public:
  PrefetchWalk(std::string buffer, Walk walk)
      : buffer_(std::move(buffer)), walk_(std::move(walk)) {}

 protected:
  using Expr = Halide::Expr;
  using For = Halide::Internal::For;
  using IRMutator::visit;

  Expr visit(const Halide::Internal::Load* load) override {
    reads_buffer_ = reads_buffer_ || load->name == buffer_;
    return IRMutator::visit(load);
  }

  Halide::Internal::Stmt visit(const For* loop) override {
    using namespace Halide::Internal;
    const auto counter = Variable::make(Halide::Int(32), loop->name) - loop->min;
    const Expr tile = std::exchange(tile_, (tile_ * loop->extent) + counter);
    Stmt body = mutate(loop->body);
    tile_ = tile;
    if (std::exchange(reads_buffer_, false) && !loop->name.contains("rest")) {
      const Expr row = Halide::cast<int64_t>(tile / walk_.lines * loop->extent) + counter;
      const Expr line = Halide::cast<int64_t>(tile % walk_.lines) * 64;
      const Expr address = walk_.start + line + Halide::min(row * walk_.stride, walk_.last);
      body = Block::make({prefetch(address), prefetch(address + walk_.gap), body});
    }
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                     loop->device_api, body);
  }

 private:
  // It cannot fault, so it may point anywhere.
  static Halide::Internal::Stmt prefetch(const Expr& address) {
    using namespace Halide::Internal;
    const int is_write = 0;
    const int locality = 3;  // which leaves out the first cache
    const int data = 1;
    // Halide links this LLVM intrinsic into every CPU module, so it can be called by name.
    return Evaluate::make(Call::make(
        Halide::Int(32), "llvm.prefetch.p0",
        {Halide::reinterpret(Halide::Handle(), address), is_write, locality, data}, Call::Extern));
  }

  std::string buffer_;
  Walk walk_;
  Expr tile_ = 0;
  bool reads_buffer_ = false;
};

}  // namespace extattn::schedules
