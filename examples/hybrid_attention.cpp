// The hybrid block through the C++ wrapper.
#include <array>
#include <cstddef>
#include <cstdio>
#include <extattn/extattn.hpp>

int main() {
  constexpr std::size_t tokens = 3;
  const std::array x{3.0F, 3.0F, 3.0F};  // one channel
  const std::array ones{1.0F, 1.0F, 1.0F};
  std::array<float, tokens> y{};

  const extattn::Operator op(
      extattn_hybrid_config{
          .ea = {.channels = 1, .slots = 1, .mk = ones.data(), .mv = ones.data()},
          .sa = {.channels = 1, .heads = 1, .qkv = ones.data(), .out = ones.data()}},
      {.threads = 1});
  extattn::Workspace workspace;
  if (op.run({.batch = 1, .tokens = tokens, .x = x.data(), .y = y.data()}, workspace) !=
      EXTATTN_OK) {
    std::fprintf(stderr, "%s\n", extattn_last_error());
    return 1;
  }
  std::printf("middle token: %.4f\n", y[1]);
}
