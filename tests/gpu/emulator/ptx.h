// Runs the part of PTX that the kernels use, on the CPU. It throws where a GPU would fault, or
// where it meets an instruction that it does not know.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cuda/device.h"

namespace extattn::testing::ptx {

inline constexpr int kLanes = 32;
using Lanes = std::uint32_t;  // a bit for each
using Register = std::array<std::uint64_t, kLanes>;

// What every warp of a block sees.
struct Block {
  std::span<const runtime::gpu::Argument> arguments;
  std::vector<std::byte> shared;
  std::function<bool(std::uintptr_t address, std::size_t bytes)> is_allocated;
};

struct Instruction;
using Execute = void (*)(const Instruction&, Register* registers, Lanes active, Block& block);

struct Instruction {
  enum class Flow : std::uint8_t { next, branch, barrier, whole_warp, exit };

  Flow flow = Flow::next;
  Execute execute = nullptr;
  std::vector<std::size_t> operands;  // registers, in the order of the text. A constant has one too
  std::int64_t offset = 0;            // of an address, or a parameter's index, or a branch's target
  int guard = -1;                     // a predicate's register
  bool is_negated = false;
};

// The first registers.
inline constexpr std::array<std::string_view, 4> kSpecial{"%tid.x", "%ctaid.x", "%ctaid.y",
                                                          "%ctaid.z"};

struct Kernel {
  std::vector<Instruction> instructions;
  std::vector<Register> registers;  // as they start
};

// By its opcode, as in "add.f32", and by how many operands it has.
Execute semantics_of(const std::string& opcode, std::span<const std::string> operands);

Kernel parse(std::string_view module, std::string_view entry);

void run(const Kernel& kernel, const runtime::gpu::Launch& launch, Block& block);

}  // namespace extattn::testing::ptx
