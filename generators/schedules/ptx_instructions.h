// PTX instructions that Halide 21 has no name for.
//
// Each is a call to a function that does not exist. A last lowering pass has Halide compile the
// kernels, and then writes the instruction over each call in their PTX.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <regex>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace extattn::schedules::ptx {

// The whole warp adds a 16 x 8 product to its sums, of which each thread has four. The operands are
// a thread's four words of the left matrix, its two of the right, and its sums.
inline constexpr const char* kMultiplyTf32 = "ptx_multiply_tf32";
inline constexpr const char* kMultiplyBf16 = "ptx_multiply_bf16";

// Rounds two floats to bf16, the first in the word's upper half.
inline constexpr const char* kPackBf16 = "ptx_pack_bf16";

class Instructions final : public Halide::Internal::IRMutator {
 public:
  // Left alone, the driver would give a thread so many registers that few blocks run at once.
  Instructions(const Halide::Target& target, int most_registers)
      : target_(target), most_registers_(most_registers) {}

  using IRMutator::mutate;

  Halide::Internal::Stmt mutate(const Halide::Internal::Stmt& stmt) override {
    if (std::exchange(is_compiled_, true)) return IRMutator::mutate(stmt);
    return IRMutator::mutate(Halide::Internal::inject_gpu_offload(stmt, target_));
  }

 protected:
  using IRMutator::visit;

  Halide::Expr visit(const Halide::Internal::Variable* variable) override {
    if (variable->name != "cuda_gpu_source_kernels.buffer") return variable;
    const std::string source = written_in(static_cast<const char*>(variable->image.data()));
    Halide::Buffer<uint8_t> code(static_cast<int>(source.size() + 1), variable->image.name());
    std::copy_n(source.c_str(), source.size() + 1, code.data());
    return Halide::Internal::Variable::make(variable->type, variable->name, code);
  }

 private:
  static std::string without_declarations(std::string source) {
    for (size_t start = 0; (start = source.find(".extern .func", start)) != std::string::npos;)
      source.erase(start, source.find(';', start) + 1 - start);
    return source;
  }

  // A call's parameters become registers.
  [[nodiscard]] std::string written_in(const std::string& source) const {
    const std::string operands =
        " {result0, result1, result2, result3}, {param0, param1, param2, param3},"
        " {param4, param5}, {param6, param7, param8, param9};";
    const auto call_of = [](const std::string& name) { return R"(call\.uni .* )" + name + ",.*"; };
    const std::vector<std::pair<std::regex, std::string>> rules{
        {std::regex(R"(\.param \.b32\s+(\w+);)"), ".reg .b32 $1;"},
        {std::regex(R"(\.param \.align \d+ \.b8\s+retval0\[16\];)"), ".reg .b32 result<4>;"},
        {std::regex(R"(st\.param\.b32\s+\[(\w+)\])"), "mov.b32 $1"},
        {std::regex(R"(ld\.param\.b32\s+(\S+), \[retval0\])"), "mov.b32 $1, retval0"},
        {std::regex(R"(ld\.param\.v2\.b64\s+\{(\S+), (\S+)\}, \[retval0\])"),
         "mov.b64 $1, {result0, result1}; mov.b64 $2, {result2, result3}"},
        {std::regex(call_of(kMultiplyTf32)),
         "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" + operands},
        {std::regex(call_of(kMultiplyBf16)),
         "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" + operands},
        {std::regex(call_of(kPackBf16)), "cvt.rn.bf16x2.f32 retval0, param0, param1;"}};
    std::string written;
    std::istringstream lines(without_declarations(source));
    bool is_in_call = false;
    for (std::string line; std::getline(lines, line); written += line + '\n') {
      if (line == "{") written += ".maxnreg " + std::to_string(most_registers_) + '\n';
      if (line.contains("// callseq")) is_in_call = !is_in_call;
      if (!is_in_call) continue;
      for (const auto& [from, to] : rules) line = std::regex_replace(line, from, to);
    }
    return written;
  }

  Halide::Target target_;
  int most_registers_;
  bool is_compiled_ = false;
};

}  // namespace extattn::schedules::ptx
