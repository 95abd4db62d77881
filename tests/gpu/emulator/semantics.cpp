// What each instruction does, by NVIDIA's "Parallel Thread Execution ISA".
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "tests/gpu/emulator/ptx.h"

namespace extattn::testing::ptx {
namespace {

using std::int32_t;
using std::int64_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using Table = std::map<std::string, Execute>;

template <typename T>
T read(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>) return (bits & 1) != 0;
  T value;
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
uint64_t bits_of(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <typename Visit>
void for_each_lane(Lanes active, const Visit& visit) {
  if (active == ~Lanes{0}) {
    for (int lane = 0; lane < kLanes; ++lane) visit(lane);
    return;
  }
  for (; active != 0; active &= active - 1) visit(std::countr_zero(active));
}

template <auto Function, typename... Inputs>
void each(const Instruction& self, Register* registers, Lanes active, Block& /*block*/) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    Register& result = registers[self.operands[0]];
    const std::array inputs{&registers[self.operands[I + 1]]...};
    for_each_lane(active, [&](int lane) {
      result[lane] = bits_of(Function(read<Inputs>((*inputs[I])[lane])...));
    });
  }(std::index_sequence_for<Inputs...>{});
}

// Signed arithmetic wraps, so it is done in `Wrapping`.
template <typename T, typename Wrapping = T>
void add_arithmetic(Table& table, const std::string& type) {
  using W = Wrapping;
  const std::string low = std::is_integral_v<T> ? ".lo." : ".";
  table["add." + type] = each<[](W a, W b) { return static_cast<W>(a + b); }, W, W>;
  table["sub." + type] = each<[](W a, W b) { return static_cast<W>(a - b); }, W, W>;
  table["mul" + low + type] = each<[](W a, W b) { return static_cast<W>(a * b); }, W, W>;
  table["neg." + type] = each<[](W a) { return static_cast<W>(-a); }, W>;
  table["abs." + type] =
      each<[](T a) { return a < T{} ? -static_cast<W>(a) : static_cast<W>(a); }, T>;
  table["selp." + type] =
      each<[](T a, T b, bool is_first) { return is_first ? a : b; }, T, T, bool>;
  table["setp.eq." + type] = each<[](T a, T b) { return a == b; }, T, T>;
  table["setp.ne." + type] = each<[](T a, T b) { return a < b || a > b; }, T, T>;
  table["setp.lt." + type] = each<[](T a, T b) { return a < b; }, T, T>;
  table["setp.le." + type] = each<[](T a, T b) { return a <= b; }, T, T>;
  table["setp.gt." + type] = each<[](T a, T b) { return a > b; }, T, T>;
  table["setp.ge." + type] = each<[](T a, T b) { return a >= b; }, T, T>;
  if constexpr (std::is_integral_v<T>) {
    table["mad.lo." + type] =
        each<[](W a, W b, W c) { return static_cast<W>((a * b) + c); }, W, W, W>;
    table["min." + type] = each<[](T a, T b) { return std::min(a, b); }, T, T>;
    table["max." + type] = each<[](T a, T b) { return std::max(a, b); }, T, T>;
    table["div." + type] = each<[](T a, T b) { return static_cast<T>(b != 0 ? a / b : -1); }, T, T>;
    table["rem." + type] = each<[](T a, T b) { return static_cast<T>(b != 0 ? a % b : -1); }, T, T>;
    table["shr." + type] =
        each<[](T a, uint32_t b) { return static_cast<T>(a >> b); }, T, uint32_t>;
  } else {
    table["min." + type] = each<[](T a, T b) { return std::fmin(a, b); }, T, T>;
    table["max." + type] = each<[](T a, T b) { return std::fmax(a, b); }, T, T>;
    table["fma.rn." + type] = each<[](T a, T b, T c) { return std::fma(a, b, c); }, T, T, T>;
    table["div.rn." + type] = each<[](T a, T b) { return a / b; }, T, T>;
    table["rcp.rn." + type] = each<[](T a) { return 1 / a; }, T>;
    table["sqrt.rn." + type] = each<[](T a) { return std::sqrt(a); }, T>;
    table["setp.nan." + type] = each<[](T a, T b) { return std::isunordered(a, b); }, T, T>;
  }
}

template <typename T>
void add_bitwise(Table& table, const std::string& type) {
  table["mov." + type] = each<[](T a) { return a; }, T>;
  table["and." + type] = each<[](T a, T b) { return static_cast<T>(a & b); }, T, T>;
  table["or." + type] = each<[](T a, T b) { return static_cast<T>(a | b); }, T, T>;
  table["xor." + type] = each<[](T a, T b) { return static_cast<T>(a ^ b); }, T, T>;
  if constexpr (std::is_same_v<T, bool>) {
    table["not." + type] = each<[](T a) { return !a; }, T>;
  } else {
    add_arithmetic<T>(table, type);
    table["not." + type] = each<[](T a) { return static_cast<T>(~a); }, T>;
    table["shl." + type] =
        each<[](T a, uint32_t b) { return static_cast<T>(a << b); }, T, uint32_t>;
    table["bfe." + type] = each<[](T a, uint32_t first, uint32_t count) {
      return static_cast<T>((a >> first) & ((T{1} << count) - 1));
    },
                                T, uint32_t, uint32_t>;
  }
}

template <typename To, typename From>
constexpr Execute kConvert = each<[](From a) { return static_cast<To>(a); }, From>;

uint32_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

float power_of_two(float x) {
  const float result = std::exp2(x);
  return result < std::numeric_limits<float>::min() ? 0 : result;
}

template <int HalfBits>
void split_in_two(const Instruction& self, Register* registers, Lanes active, Block& /*block*/) {
  for_each_lane(active, [&](int lane) {
    const uint64_t whole = registers[self.operands[2]][lane];
    registers[self.operands[0]][lane] = whole;
    registers[self.operands[1]][lane] = whole >> HalfBits;
  });
}

template <typename Half>
constexpr Execute kJoin =
    each<[](Half low, Half high) { return (uint64_t{high} << (8 * sizeof(Half))) | low; }, Half,
         Half>;

// NOLINTNEXTLINE(misc-const-correctness): every instruction has this signature.
void load_parameter(const Instruction& self, Register* registers, Lanes active, Block& block) {
  const runtime::gpu::Argument& argument = block.arguments[static_cast<size_t>(self.offset)];
  uint64_t bits = 0;
  std::memcpy(&bits, argument.value, argument.bytes);
  for_each_lane(active, [&](int lane) { registers[self.operands[0]][lane] = bits; });
}

template <size_t Bytes, bool IsShared, bool IsStore>
void access(const Instruction& self, Register* registers, Lanes active, Block& block) {
  const size_t count = self.operands.size() - 1;
  const size_t bytes = count * Bytes;
  for_each_lane(active, [&](int lane) {
    uint64_t address = registers[self.operands[IsStore ? 0 : count]][lane] + self.offset;
    if (address % bytes != 0) throw std::out_of_range("an address is misaligned");
    if (IsShared ? address > block.shared.size() || address + bytes > block.shared.size()
                 : !block.is_allocated(address, bytes))
      throw std::out_of_range(IsShared ? "an address is outside shared memory"
                                       : "an address is in no allocation");
    if (IsShared) address += reinterpret_cast<std::uintptr_t>(block.shared.data());
    auto* const memory =
        reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
    for (size_t i = 0; i < count; ++i) {
      uint64_t& bits = registers[self.operands[i + (IsStore ? 1 : 0)]][lane];
      if (IsStore) {
        std::memcpy(memory + (i * Bytes), &bits, Bytes);
      } else {
        std::memcpy(&(bits = 0), memory + (i * Bytes), Bytes);
      }
    }
  });
}

template <size_t Bytes>
void add_accesses(Table& table) {
  const std::string type = "b" + std::to_string(8 * Bytes);
  table["ld.param." + type] = load_parameter;
  for (const std::string vector : {".", ".v2.", ".v4."}) {
    const std::string ending = vector + type;
    table["ld.global" + ending] = table["ld.global.nc" + ending] = access<Bytes, false, false>;
    table["st.global" + ending] = access<Bytes, false, true>;
    table["ld.shared" + ending] = access<Bytes, true, false>;
    table["st.shared" + ending] = access<Bytes, true, true>;
  }
}

// D = A B + C, with 16 x 8 results. A word holds one TF32 number or two in bf16. Lane 4g + t has
// the words t and t + 4 of A's rows g and g + 8, and of B's column g. Sums round towards zero.
template <int PerWord>
void multiply(const Instruction& self, Register* registers, Lanes /*active*/, Block& /*block*/) {
  constexpr int depth = 8 * PerWord;
  std::array<std::array<double, depth>, 16> a{};
  std::array<std::array<double, depth>, 8> b{};
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int part = 0; part < PerWord; ++part) {
      const auto number = [&](int operand) {
        const auto word = read<uint32_t>(registers[self.operands[operand]][lane]);
        return std::bit_cast<float>(PerWord == 1 ? word & 0xFFFFE000U : word >> (16 * part) << 16);
      };
      const auto k = [&](int half) { return (((lane % 4) + (4 * half)) * PerWord) + part; };
      for (int i = 0; i < 4; ++i) a[(lane / 4) + (8 * (i % 2))][k(i / 2)] = number(4 + i);
      for (int i = 0; i < 2; ++i) b[lane / 4][k(i)] = number(8 + i);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      double sum = read<float>(registers[self.operands[10 + i]][lane]);
      for (int k = 0; k < depth; ++k)
        sum += a[(lane / 4) + (8 * (i / 2))][k] * b[(2 * (lane % 4)) + (i % 2)][k];
      const auto nearest = static_cast<float>(sum);
      registers[self.operands[i]][lane] =
          bits_of(nearest) - (std::abs(nearest) > std::abs(sum) ? 1 : 0);
    }
  }
}

Table make_table() {
  Table table{
      {"cvta.to.global.u64", kConvert<uint64_t, uint64_t>},
      {"cvt.f32.f16", kConvert<float, _Float16>},
      {"cvt.f64.f32", kConvert<double, float>},
      {"cvt.rn.f16.f32", kConvert<_Float16, float>},
      {"cvt.rn.f32.f64", kConvert<float, double>},
      {"cvt.rn.f32.s32", kConvert<float, int32_t>},
      {"cvt.rn.f32.u32", kConvert<float, uint32_t>},
      {"cvt.rn.f64.s32", kConvert<double, int32_t>},
      {"cvt.rn.f64.u32", kConvert<double, uint32_t>},
      {"cvt.rzi.s32.f64", kConvert<int32_t, double>},
      {"cvt.s64.s32", kConvert<int64_t, int32_t>},
      {"cvt.u16.u32", kConvert<uint16_t, uint32_t>},
      {"cvt.u16.u64", kConvert<uint16_t, uint64_t>},
      {"cvt.u32.u16", kConvert<uint32_t, uint16_t>},
      {"cvt.u32.u64", kConvert<uint32_t, uint64_t>},
      {"cvt.u64.u32", kConvert<uint64_t, uint32_t>},
      {"cvt.rni.f64.f64", each<[](double a) { return std::nearbyint(a); }, double>},
      {"cvt.rn.bf16x2.f32",
       each<[](float a, float b) { return (to_bf16(a) << 16) | to_bf16(b); }, float, float>},
      {"ex2.approx.ftz.f32", each<power_of_two, float>},
      {"mul.wide.s32", each<[](int32_t a, int32_t b) { return int64_t{a} * b; }, int32_t, int32_t>},
      {"mul.wide.u32",
       each<[](uint32_t a, uint32_t b) { return uint64_t{a} * b; }, uint32_t, uint32_t>},
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", multiply<1>},
      {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", multiply<2>}};
  add_arithmetic<float>(table, "f32");
  add_arithmetic<double>(table, "f64");
  add_arithmetic<int32_t, uint32_t>(table, "s32");
  add_arithmetic<int64_t, uint64_t>(table, "s64");
  add_bitwise<bool>(table, "pred");
  for (const std::string kind : {"b", "u"}) {
    add_bitwise<uint16_t>(table, kind + "16");
    add_bitwise<uint32_t>(table, kind + "32");
    add_bitwise<uint64_t>(table, kind + "64");
  }
  add_accesses<1>(table);
  add_accesses<2>(table);
  add_accesses<4>(table);
  add_accesses<8>(table);
  return table;
}

}  // namespace

Execute semantics_of(const std::string& opcode, std::span<const std::string> operands) {
  static const Table table = make_table();
  // Registers of 16 bits are called %rs, and those of 64 bits %rd.
  if (opcode == "mov.b64" && operands.size() == 3)
    return operands[2].starts_with("%rd") ? split_in_two<32> : kJoin<uint32_t>;
  if (opcode == "mov.b32" && operands.size() == 3)
    return operands[2].starts_with("%r") && !operands[2].starts_with("%rs") ? split_in_two<16>
                                                                            : kJoin<uint16_t>;
  const auto found = table.find(opcode);
  if (found == table.end() || (opcode.starts_with("mov") && operands.size() != 2))
    throw std::invalid_argument("the emulator does not know " + opcode);
  return found->second;
}

}  // namespace extattn::testing::ptx
