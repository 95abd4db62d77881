#include <algorithm>
#include <map>
#include <ranges>
#include <sstream>
#include <stdexcept>

#include "tests/gpu/emulator/ptx.h"

namespace extattn::testing::ptx {
namespace {

class Parser {
 public:
  Parser() {
    for (const std::string_view name : kSpecial) register_for(std::string(name));
  }

  void read(std::string statement) {
    // Braces only group operands, and scope the registers of a call that has been written in.
    for (char& each : statement) {
      if (each == '{' || each == '}' || each == ',') each = ' ';
    }
    std::istringstream stream(statement);
    auto words = std::views::istream<std::string>(stream) | std::ranges::to<std::vector>();
    for (; !words.empty() && words.front().ends_with(':'); words.erase(words.begin()))
      labels_[words.front().substr(0, words.front().size() - 1)] = kernel_.instructions.size();
    if (words.empty() || words.front() == ".reg") return;

    Instruction instruction;
    if (words.front().starts_with('@')) {
      instruction.is_negated = words.front()[1] == '!';
      instruction.guard =
          static_cast<int>(register_for(words.front().substr(instruction.is_negated ? 2 : 1)));
      words.erase(words.begin());
    }
    decode(words.front(), std::span(words).subspan(1), instruction);
    kernel_.instructions.push_back(std::move(instruction));
  }

  Kernel finish() && {
    for (const auto& [place, label] : branches_)
      kernel_.instructions[place].offset = static_cast<std::int64_t>(labels_.at(label));
    return std::move(kernel_);
  }

 private:
  void decode(const std::string& opcode, std::span<const std::string> operands, Instruction& made) {
    using enum Instruction::Flow;
    if (opcode.starts_with("bra")) {
      made.flow = branch;
      branches_[kernel_.instructions.size()] = operands.front();
      return;
    }
    if (opcode == "ret" || opcode == "bar.sync") {
      made.flow = opcode == "ret" ? exit : barrier;
      return;
    }
    made.flow = opcode.starts_with("mma") ? whole_warp : next;
    made.execute = semantics_of(opcode, operands);
    for (const std::string& operand : operands) {
      if (!operand.starts_with('[')) {
        made.operands.push_back(register_for(operand));
      } else if (opcode.starts_with("ld.param")) {
        made.offset = std::stoll(operand.substr(operand.rfind('_') + 1));
      } else {
        const size_t end = operand.find_first_of("+]");
        made.operands.push_back(register_for(operand.substr(1, end - 1)));
        made.offset = operand[end] == '+' ? std::stoll(operand.substr(end + 1)) : 0;
      }
    }
  }

  size_t register_for(const std::string& name) {
    const auto [place, is_new] = registers_.try_emplace(name, kernel_.registers.size());
    if (!is_new) return place->second;
    std::uint64_t value = UINT64_MAX;  // a NaN
    if (name.starts_with("0f") || name.starts_with("0d")) {
      value = std::stoull(name.substr(2), nullptr, 16);
    } else if (name.find_first_not_of("-0123456789") == std::string::npos) {
      value = static_cast<std::uint64_t>(std::stoll(name));
    } else if (name.contains('.') && !std::ranges::contains(kSpecial, name)) {
      throw std::invalid_argument("the emulator does not know " + name);
    }
    kernel_.registers.emplace_back().fill(value);
    return place->second;
  }

  Kernel kernel_;
  std::map<std::string, size_t> registers_;
  std::map<std::string, size_t> labels_;
  std::map<size_t, std::string> branches_;
};

}  // namespace

Kernel parse(std::string_view module, std::string_view entry) {
  const size_t start = module.find("\n{\n", module.find(".entry " + std::string(entry) + "("));
  std::string body;
  for (const auto line :
       module.substr(start, module.find("\n}\n", start) - start) | std::views::split('\n')) {
    const std::string_view text(line);
    body.append(text.substr(0, text.find("//"))).push_back(' ');
  }
  Parser parser;
  for (const auto statement : body | std::views::split(';'))
    parser.read(std::string(std::from_range, statement));
  return std::move(parser).finish();
}

}  // namespace extattn::testing::ptx
