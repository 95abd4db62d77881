// A library to preload, after which every other library in the process sees a CPU that has AVX2 and
// nothing wider. Their own switches are no help: OpenVINO's f32 products ignore theirs.
//
// Linux makes the CPUID instruction fault, and the handler answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

bool allow_cpuid(bool is_allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed ? 1 : 0) == 0;
}

// NOLINTNEXTLINE(misc-const-correctness): the system gives a handler this type.
void answer_cpuid(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the register holds an address.
  const auto* const instruction = reinterpret_cast<const char*>(registers[REG_RIP]);
  if (info->si_code != SI_KERNEL || std::memcmp(instruction, "\x0F\xA2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(false);
  // This leaf has every later extension. Keep what Haswell has of it, and its count of subleaves.
  if (leaf == 7) {
    constexpr unsigned fast_string_copies = 1U << 9;
    a = subleaf == 0 ? a : 0;
    b &= subleaf == 0 ? bit_FSGSBASE | bit_BMI | bit_AVX2 | bit_BMI2 | fast_string_copies : 0;
    c = d = 0;
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void hold_to_avx2() {
  struct sigaction action{};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false)) return;
  std::perror("this machine cannot hide instructions from a process");
  _exit(1);
}

}  // namespace
