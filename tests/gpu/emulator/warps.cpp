// Each warp runs alone from one barrier to the next. Their order changes from block to block, so a
// missing barrier gives a wrong result.
#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>

#include "tests/gpu/emulator/ptx.h"

namespace extattn::testing::ptx {
namespace {

using enum Instruction::Flow;

class Warp {
 public:
  Warp(const Kernel& kernel, unsigned first_thread, unsigned threads)
      : kernel_(&kernel), registers_(kernel.registers), all_(~Lanes{0} >> (kLanes - threads)) {
    std::ranges::iota(registers_[0], first_thread);
  }

  void start(const std::array<unsigned, 3>& block) {
    for (size_t axis = 0; axis < block.size(); ++axis) registers_[1 + axis].fill(block[axis]);
    ready_ = {{0, all_}};
  }

  // False once every lane has returned. The lanes that are furthest behind go first, so they meet.
  bool run_to_barrier(Block& block) {
    Places at_barrier;
    Places gathering;
    while (!ready_.empty()) {
      const auto [start, active] = *ready_.begin();
      ready_.erase(ready_.begin());
      const size_t place = run_straight(start, active, block);
      const Instruction& last = kernel_->instructions[place];
      if (last.flow == next) {
        ready_[place] |= active;
      } else if (last.flow == branch) {
        const Lanes taken = guarded(last, active);
        if (taken != 0) ready_[static_cast<size_t>(last.offset)] |= taken;
        if (taken != active) ready_[place + 1] |= active & ~taken;
      } else if (last.flow == barrier) {
        at_barrier[place + 1] |= active;
      } else if (last.flow == whole_warp) {
        gathering[place] |= active;
        if (gathering[place] == ~Lanes{0}) ready_[place] = gathering.extract(place).mapped();
      }
    }
    if (!gathering.empty()) throw std::logic_error("only some of a warp reached a product");
    ready_ = at_barrier;
    return !ready_.empty();
  }

 private:
  using Places = std::map<size_t, Lanes>;

  [[nodiscard]] Lanes guarded(const Instruction& instruction, Lanes active) const {
    if (instruction.guard < 0) return active;
    Lanes holds = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      holds |= static_cast<Lanes>(registers_[static_cast<size_t>(instruction.guard)][lane] & 1)
               << lane;
    return active & (instruction.is_negated ? ~holds : holds);
  }

  // Gives the first instruction that it did not run.
  size_t run_straight(size_t place, Lanes active, Block& block) {
    for (const size_t others = ready_.empty() ? SIZE_MAX : ready_.begin()->first;; ++place) {
      const Instruction& each = kernel_->instructions[place];
      const bool is_whole = each.flow == whole_warp && active == ~Lanes{0};
      if (!is_whole && (each.flow != next || place == others)) return place;
      each.execute(each, registers_.data(), guarded(each, active), block);
    }
  }

  const Kernel* kernel_;
  std::vector<Register> registers_;
  Lanes all_;
  Places ready_;
};

}  // namespace

void run(const Kernel& kernel, const runtime::gpu::Launch& launch, Block& block) {
  const auto [threads, rows, layers] = launch.threads;
  if (rows * layers != 1) throw std::invalid_argument("the emulator's blocks have one dimension");
  std::vector<Warp> warps;
  for (unsigned first = 0; first < threads; first += kLanes)
    warps.emplace_back(kernel, first, std::min<unsigned>(threads - first, kLanes));
  const auto [across, down, deep] = launch.blocks;
  for (unsigned index = 0; index < across * down * deep; ++index) {
    block.shared.assign(launch.shared_bytes, std::byte{0xFF});
    std::ranges::reverse(warps);
    for (Warp& warp : warps)
      warp.start({index % across, index / across % down, index / across / down});
    for (bool is_running = true; is_running;) {
      is_running = false;
      for (Warp& warp : warps) is_running |= warp.run_to_barrier(block);
    }
  }
}

}  // namespace extattn::testing::ptx
