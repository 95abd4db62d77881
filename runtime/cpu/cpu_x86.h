// Which targets this x86 CPU can run. The compiler's test also asks whether the OS saves the
// registers.
#pragma once

namespace extattn::runtime::cpu {

inline bool runs_baseline() { return true; }

// Halide compiles its AVX2 target for Haswell, so LLVM may use that core's bit instructions too.
inline bool runs_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

inline bool runs_avx512() {
  return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}

inline bool runs_avx512_bf16() { return runs_avx512() && __builtin_cpu_supports("avx512bf16"); }
inline bool runs_avx512_vnni() { return runs_avx512() && __builtin_cpu_supports("avx512vnni"); }
// Only AMD's cores have adders beside their multipliers.
inline bool runs_avx512_paired() { return runs_avx512() && __builtin_cpu_is("amd"); }
inline bool runs_avx512_paired_int16() { return runs_avx512_paired() && runs_avx512_vnni(); }
inline bool runs_avx2_paired_int16() { return runs_avx2(); }
inline bool runs_avx2_int7() { return runs_avx2(); }
inline bool runs_avx2_int8() { return runs_avx2(); }

}  // namespace extattn::runtime::cpu
