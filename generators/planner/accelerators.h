// Prints what generators/gpu.cmake and generators/fixed_point.cmake compile.
#pragma once

#include "generators/plan/kernels.h"
#include "generators/planner/request.h"

namespace extattn::plan {

struct GpuBuild {
  Names attention_tiles = kGpuAttentionTiles;
  Names layer_tiles = kGpuLayerTiles;
  Names omitted_kernels;

  // The list that a schedule for this form speaks of.
  Names& tiles_of(const std::string& form) { return form == "sa" ? layer_tiles : attention_tiles; }

  static Names declare_tiles(Schedule& schedule) {
    Names searched;
    Names allowed;
    for (const char* depth : {"x16", "x32", "x64"}) {
      for (const char* tokens : {"16x", "32x", "64x", "128x"}) {
        for (const char* features : {"16", "32", "64", "128"})
          allowed.push_back(std::string(tokens) + features + depth);
      }
    }
    for (const std::string block : {"64x64", "128x32", "128x16", "64x32", "64x16", "32x64", "32x32",
                                    "16x64", "16x32", "128x64"}) {
      searched = searched + Names{block + "x16", block + "x32", block + "x64"};
    }
    return schedule.declare_tiles(searched, allowed);
  }

  void fit_to(const Request& request, Schedule& schedule) {
    Names picked = declare_tiles(schedule);
    const size_t slots = request.size("slots");
    if (!picked.empty()) {
      if (!request.is("form", "sa") && (slots == 0 || slots > kMostSlotsOfAnyGpuTile))
        picked.push_back(attention_tiles.back());
      tiles_of(request.settings.at("form")) = without_repeats(picked);
    }
    Names& omitted = omitted_kernels =
        kGpuGradientKernels + Names{"convolution", "layer_norm",   "mean_pool",
                                    "add_rows",    "add_few_rows", "grouped_convolution",
                                    "blend_rows",  "max_rows",     "excite"};
    if (request.is("call_options", "false")) {
      omitted = omitted + Names{"weigh_strided", "read_out_channels_first",
                                "copy_out",      "gate_tokens",
                                "choose_slots",  "count_tokens",
                                "rank_tokens",   "gather"};
    }
    if (request.is("form", "ea")) omitted = omitted + kGpuLayerKernels + Names{"split_frequencies"};
    if (request.is("form", "sa")) omitted = omitted + kGpuAttentionKernels;
  }

  void print() const {
    set_list("EXTATTN_GPU_ATTENTION_KERNELS", kGpuAttentionKernels);
    set_list("EXTATTN_GPU_ATTENTION_TILES", attention_tiles);
    set_list("EXTATTN_GPU_GRADIENT_KERNELS", kGpuGradientKernels);
    set_list("EXTATTN_GPU_GRADIENT_TILES", kGpuGradientTiles);
    set_list("EXTATTN_GPU_LAYER_KERNELS", kGpuLayerKernels);
    set_list("EXTATTN_GPU_LAYER_TILES", layer_tiles);
    set_list("EXTATTN_GPU_PLAIN_KERNELS", kGpuPlainKernels);
    set_list("EXTATTN_cuda_FEATURES", kCudaFeatures);
    set_list("EXTATTN_opencl_FEATURES", kOpenClFeatures);
    set_list("omitted_kernels", omitted_kernels);
  }
};

inline void print_hexagon(Schedule& schedule) {
  set_list("EXTATTN_FIXED_POINT_KERNELS", kFixedPointKernels);
  set_list("EXTATTN_hexagon_FEATURES", kHexagonFeatures);
  set_list("EXTATTN_hexagon_SCHEDULE",
           {"tile_rows=" + schedule.declare("tile_rows", {kHexagonTileRows}),
            "words_together=" + schedule.declare("words_together", {kHexagonWordsTogether})});
}

}  // namespace extattn::plan
