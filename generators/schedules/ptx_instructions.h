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

  // PTX is most of the library, and a third of it is comments, spaces and long names.
  static std::string compacted(std::string line) {
    line = line.substr(0, line.find("//"));
    if (const size_t end = line.find("_param_"); end != std::string::npos) {
      const size_t start = line.find("_kernel");
      line.replace(start, end - start, "a");
    }
    std::string words;
    std::istringstream stream(line);
    for (std::string word; stream >> word; words += word) {
      if (!words.empty() && words.back() != ',') words += ' ';
    }
    return words.empty() ? words : words + '\n';
  }

  // A call's parameters become the registers p, and its result t, or q if it has four words.
  [[nodiscard]] std::string written_in(const std::string& source) const {
    const std::string operands = " {q0,q1,q2,q3},{p0,p1,p2,p3},{p4,p5},{p6,p7,p8,p9};";
    const auto call_of = [](const std::string& name) { return R"(call\.uni .* )" + name + ",.*"; };
    const std::vector<std::pair<std::regex, std::string>> rules{
        {std::regex(R"(st\.param\.b32\s+\[param(\d)\])"), "mov.b32 p$1"},
        {std::regex(R"(ld\.param\.b32\s+(\S+), \[retval0\])"), "mov.b32 $1,t"},
        {std::regex(R"(ld\.param\.v2\.b64\s+\{(\S+), (\S+)\}, \[retval0\])"),
         "mov.b64 $1,{q0,q1}; mov.b64 $2,{q2,q3}"},
        {std::regex(call_of(kMultiplyTf32)),
         "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" + operands},
        {std::regex(call_of(kMultiplyBf16)),
         "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" + operands},
        {std::regex(call_of(kPackBf16)), "cvt.rn.bf16x2.f32 t,p0,p1;"}};
    std::string written;
    std::istringstream lines(without_declarations(source));
    bool is_in_call = false;
    for (std::string line; std::getline(lines, line);) {
      if (line == "{") {
        written += ".maxnreg " + std::to_string(most_registers_) +
                   "\n{\n.reg .b32 p<10>;\n.reg .b32 q<4>;\n.reg .b32 t;\n";
      } else if (line.contains("// callseq")) {
        is_in_call = !is_in_call;
      } else if (!is_in_call) {
        written += compacted(line);
      } else if (!line.contains("\t.param")) {
        for (const auto& [from, to] : rules) line = std::regex_replace(line, from, to);
        written += compacted(line);
      }
    }
    return written;
  }

  Halide::Target target_;
  int most_registers_;
  bool is_compiled_ = false;
};

}  // namespace extattn::schedules::ptx
