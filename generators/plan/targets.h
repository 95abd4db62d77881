// The one list of targets, with their instruction sets and tiles.
#pragma once

#include <string>
#include <vector>

#include "generators/plan/cpu_costs.h"

namespace extattn::plan {

using Names = std::vector<std::string>;

// The matrix products in one type of number, on one instruction set.
struct ProductSet {
  std::string name;  // runtime/cpu has a runs_NAME()
  Arithmetic arithmetic;
  std::string numbers;  // as generators/kernels/cpu/kernel.h names them
  int group;            // the values in a 32-bit word
  Names adds;           // to the target's features
  // In the order of for_each_tile. Their rows divide kMostTileRows.
  std::vector<Tile> tiles;
  std::vector<Tile> attend_tiles;  // widest first
};

struct CpuTarget {
  std::string name;
  std::string architecture;
  Names features;  // Halide's
  int lanes;
  int registers;
  std::vector<ProductSet> sets;  // plain f32 first
};

// Fastest first. An architecture's last runs on all of its CPUs.
inline std::vector<CpuTarget> cpu_targets() {
  using enum Arithmetic;
  const std::vector<Tile> wide{{8, 3}, {8, 2}, {8, 1}};
  const std::vector<Tile> wide_attend{{6, 4}, {8, 3}, {8, 2}, {8, 1}};
  const std::vector<Tile> of_pairs{{8, 2}, {8, 1}};
  const std::vector<Tile> of_neon{{4, 4}, {8, 2}, {8, 1}};
  // Halide 21 gives bf16's and int8's instruction only with all of Zen 4's features. A test checks
  // that the kernels use none of the others, so they run wherever the one instruction does.
  const Names zen4{"avx512_zen4"};
  return {{"avx512",
           "x86",
           {"sse41", "avx", "f16c", "fma", "avx2", "avx512", "avx512_skylake"},
           16,
           32,
           {{"avx512", plain, "f32", 1, {}, wide, wide_attend},
            {"avx512_bf16", bf16, "bf16", 2, zen4, wide, wide_attend},
            {"avx512_vnni", int8, "u8_i8", 4, zen4, wide},
            {"avx512_paired", paired, "paired", 1, {}, of_pairs},
            {"avx512_paired_int16", paired_int16, "paired_i16", 2, zen4, of_pairs}}},
          {"avx2",
           "x86",
           {"sse41", "avx", "f16c", "fma", "avx2"},
           8,
           16,
           {{"avx2", plain, "f32", 1, {}, {{4, 3}, {4, 2}, {8, 1}}, {{6, 2}, {8, 1}}},
            // 8-bit values in 16 bits, since the byte instruction saturates on all 8.
            {"avx2_int8", int8, "i16", 2, {}, {{4, 2}, {8, 1}}},
            {"avx2_paired_int16", paired_int16, "paired_i16", 2, {}, {{4, 2}, {4, 1}}},
            {"avx2_int7", int7, "u7_i8", 4, {}, {{4, 2}, {4, 1}}}}},
          // Two more registers hold products, as there is no multiply-add.
          {"baseline",
           "x86",
           {},
           4,
           14,
           {{"baseline", plain, "f32", 1, {}, {{4, 2}, {4, 1}}, {{4, 2}}}}},
          {"neon",
           "arm",
           {},
           4,
           32,
           {{"neon", plain, "f32", 1, {}, of_neon, {{6, 4}, {8, 2}}},
            {"neon_sdot", int8, "i8", 4, {"arm_dot_prod"}, of_neon}}}};
}

inline const Names kHexagonFeatures{"hvx", "hvx_v66"};
inline const Names kHexagonTileRows{"8", "2", "4", "16"};  // the shipped choice is first
inline const Names kHexagonWordsTogether{"8", "1", "2", "4"};

// A tile is TOKENSxFEATURESxDEPTH: what a block computes, and how deep it stages its operands. Only
// the last of the attention's has room for the most slots.
inline const Names kGpuAttentionTiles{"64x64x16", "64x32x32", "128x16x16", "64x16x32",
                                      "32x64x32", "16x64x64", "16x32x64"};
inline const Names kGpuGradientTiles{"128x16x16", "64x64x16", "32x32x64"};
inline const Names kGpuLayerTiles{"64x64x16", "16x32x64"};
inline constexpr int kMostSlotsOfAnyGpuTile = 128;
inline const Names kCudaFeatures{"cuda", "cuda_capability_80"};
inline const Names kOpenClFeatures{"opencl", "cl_doubles"};

}  // namespace extattn::plan
