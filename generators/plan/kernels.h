// The one list of kernels. Each is a generator's name, and a member of a table in the runtime.
#pragma once

#include "generators/plan/targets.h"

namespace extattn::plan {

// A CPU's: for each tile of each set of products, for each set, and for each target.
inline const Names kTiledKernels{"linear_to_rows", "linear_to_block", "convolution"};
inline const Names kSetKernels{"rescale",       "rescale_and_divide", "quantise_tokens",
                               "quantise_rows", "quantise_weights",   "quantise_image",
                               "to_bfloats",    "to_bfloat_rows",     "linear_of_one_row"};
inline const Names kTargetKernels{"gather",
                                  "scatter",
                                  "copy_live",
                                  "dot_products",
                                  "column_logsumexp",
                                  "final_weights",
                                  "weigh_short_samples",
                                  "last_step_gradient",
                                  "last_step_gradient_of_short_samples",
                                  "first_step_gradient",
                                  "first_step_gradient_of_short_samples",
                                  "drop",
                                  "add_rows",
                                  "from_halves",
                                  "to_halves",
                                  "size_limits",
                                  "weight_sizes",
                                  "gate",
                                  "gate_channels_first",
                                  "split_frequencies",
                                  "turn",
                                  "transpose",
                                  "finish_attention",
                                  "rotate",
                                  "silu",
                                  "layer_norm",
                                  "mean_pool",
                                  "softmax",
                                  "filter_along_x",
                                  "filter_along_y",
                                  "standardise"};

// Only a classifier's network calls these, so a generated operator never compiles their program.
inline const Names kNetworkKernels{"depthwise_3x3",
                                   "depthwise_3x3_strided",
                                   "depthwise_5x5",
                                   "depthwise_5x5_strided",
                                   "winograd_input",
                                   "winograd_output",
                                   "small_winograd_input",
                                   "small_winograd_output",
                                   "blend_rows",
                                   "max_rows",
                                   "excite"};

// What a classifier on Hexagon runs on the scalar unit, in f32.
inline const Names kScalarKernels{"transpose",      "silu",
                                  "layer_norm",     "mean_pool",
                                  "softmax",        "filter_along_x",
                                  "filter_along_y", "standardise",
                                  "depthwise_3x3",  "depthwise_3x3_strided",
                                  "depthwise_5x5",  "depthwise_5x5_strided",
                                  "blend_rows",     "max_rows",
                                  "excite"};

// Whether a set has any use for one of its kernels.
inline bool has_use_for(const ProductSet& set, const std::string& kernel) {
  const bool is_for_attention = kernel == "linear_to_block" || kernel.starts_with("rescale");
  if (is_for_attention) return set.arithmetic != Arithmetic::int7;
  if (kernel == "convolution") return !is_paired(set.arithmetic);
  if (kernel == "quantise_image") return set.group > 1 && !is_paired(set.arithmetic);
  if (kernel.starts_with("quantise")) return set.arithmetic != Arithmetic::plain;
  return !kernel.starts_with("to_bfloat") || set.arithmetic == Arithmetic::bf16;
}

inline const Names kFixedPointKernels{"copy",
                                      "copy_double_words",
                                      "transpose",
                                      "from_floats",
                                      "to_floats",
                                      "from_bytes",
                                      "to_8_bits",
                                      "to_16_bits",
                                      "rescale",
                                      "rescale_whole_rows",
                                      "add",
                                      "split_frequencies",
                                      "quantise_tokens",
                                      "quantise_attention",
                                      "quantise_weights",
                                      "linear",
                                      "wide_linear",
                                      "gate",
                                      "unit_rows",
                                      "row_log_softmax",
                                      "column_logsumexp"};

// A GPU's: for each tile of the attention, of the gradients and of the layers, and once.
inline const Names kGpuAttentionKernels{"weigh",    "weigh_aligned",    "weigh_strided",
                                        "read_out", "read_out_aligned", "read_out_channels_first"};
inline const Names kGpuGradientKernels{"column_gradient", "score_gradient", "memory_gradient",
                                       "memory_gradient_aligned", "memory_gradient_channels_first"};
inline const Names kGpuLayerKernels{"linear", "convolution", "similarity", "read_out_values"};
inline const Names kGpuPlainKernels{"column_logsumexp",
                                    "column_logsumexp_of_few_chunks",
                                    "copy_out",
                                    "gate_tokens",
                                    "choose_slots",
                                    "split_frequencies",
                                    "rank_tokens",
                                    "gather",
                                    "count_tokens",
                                    "layer_norm",
                                    "mean_pool",
                                    "add_rows",
                                    "add_few_rows",
                                    "grouped_convolution",
                                    "blend_rows",
                                    "max_rows",
                                    "excite"};

}  // namespace extattn::plan
