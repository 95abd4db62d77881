// For an emulator to count: one_call CALLS BITS N D S [NORM EA_HEADS HEAD_MODE SA_HEADS]
// BITS is 8 or 16 for quantised arrays, and 32 for floats. No instruction depends on the values.
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <extattn/extattn.hpp>
#include <string_view>
#include <vector>

int main(int argc, char** argv) {
  const auto number = [&](int index) -> std::size_t {
    const std::string_view text = index < argc ? argv[index] : "";
    std::size_t value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
  };
  const int bits = static_cast<int>(number(2));
  const std::size_t tokens = number(3);
  const std::size_t channels = number(4);
  const std::size_t slots = number(5);
  const std::size_t sa_heads = number(9);
  const std::vector<float> weights(
      channels * ((slots * (number(7) + 1)) + (sa_heads > 0 ? 3 * channels : 0)), 0.5F);
  const float* const any = weights.data();
  const extattn_ea_config ea{channels,
                             slots,
                             any,
                             any,
                             static_cast<extattn_norm>(number(6)),
                             number(7),
                             static_cast<extattn_head_mode>(number(8))};
  const extattn_options options{.threads = 1, .precision = EXTATTN_INT8};
  const extattn::Operator op =
      sa_heads > 0
          ? extattn::Operator(extattn_hybrid_config{ea, {channels, sa_heads, any, any}}, options)
          : extattn::Operator(ea, options);

  extattn::Workspace memory;
  if (!memory.reserve(2 * tokens * channels * sizeof(float))) return 1;
  auto* const x = static_cast<float*>(memory.data());
  float* const y = x + (tokens * channels);
  const extattn_quantised quantised{
      reinterpret_cast<std::uint8_t*>(x), 0.03F, 128, y, 0.01F, 128, bits};
  const extattn_call call =
      bits == 32 ? extattn_call{1, tokens, x, y}
                 : extattn_call{.batch = 1, .tokens = tokens, .quantised = &quantised};
  extattn::Workspace workspace;
  extattn_status status = op.status();
  for (std::size_t i = 0; i < number(1) && status == EXTATTN_OK; ++i)
    status = op.run(call, workspace);
  if (status != EXTATTN_OK) std::fprintf(stderr, "%s\n", extattn_last_error());
  return status;
}
