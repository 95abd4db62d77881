# The one list of kernels. The build and the dispatcher read it, and the tests and benchmarks get it
# from the dispatcher.

# Built for each tile of each set of products. Those that only floats have come last.
set(EXTATTN_TILED_KERNELS linear linear_on_columns convolution attend)
set(EXTATTN_FLOAT_ONLY_KERNELS attend)

# Built once for each set of products in narrow numbers.
set(EXTATTN_NARROWING_KERNELS
    narrow_inputs narrow_image narrow_attention narrow_weights narrow_inputs_in_lanes
    narrow_attention_in_lanes lost_sums weight_sizes token_pairs largest_results
    largest_results_in_lanes dot_products_in_rows)

# The values in a 32-bit word.
set(EXTATTN_f32_GROUP 1)
set(EXTATTN_bf16_GROUP 2)
set(EXTATTN_i16_GROUP 2)
set(EXTATTN_i8_GROUP 4)
set(EXTATTN_u8_i8_GROUP 4)

# Built once for each target.
set(EXTATTN_PLAIN_KERNELS
    pack copy transpose dot_products unit_levels column_levels split_frequencies finish_attention
    rotate layer_norm mean_pool softmax filter_along_x filter_along_y standardise)

# Built twice for each target: with the tokens down the rows, and with them in the vector lanes.
set(EXTATTN_ORIENTED_KERNELS
    unit_shares column_shares row_softmax row_log_softmax rescale
    rescale_and_divide gate)

# Fastest first. FEATURES are Halide's, LANES counts the floats in a vector, and a tile is
# ROWSxCOLUMNS of accumulators, widest first. BF16 and INT8 name the target's further sets of
# products, each with its NUMBERS, its TILES and the features that it ADDS.
set(EXTATTN_x86_TARGETS avx512 avx2 baseline)
set(EXTATTN_arm_TARGETS neon)

set(EXTATTN_avx512_FEATURES sse41 avx f16c fma avx2 avx512 avx512_skylake)
set(EXTATTN_avx512_LANES 16)
set(EXTATTN_avx512_REGISTERS 32)
set(EXTATTN_avx512_TILES 6x64 8x48 8x32 8x16)
set(EXTATTN_avx512_BF16 avx512_bf16)
set(EXTATTN_avx512_INT8 avx512_vnni)

# Halide 21 gives these two instructions only with all of Zen 4's features. A test checks that the
# kernels use none of the others, so they run wherever the one instruction does.
set(EXTATTN_avx512_bf16_NUMBERS bf16)
set(EXTATTN_avx512_bf16_ADDS avx512_zen4)
set(EXTATTN_avx512_bf16_TILES 6x64 8x48 8x32 8x16)

set(EXTATTN_avx512_vnni_NUMBERS u8_i8)
set(EXTATTN_avx512_vnni_ADDS avx512_zen4)
set(EXTATTN_avx512_vnni_TILES 6x64 8x48 8x32)

set(EXTATTN_avx2_FEATURES sse41 avx f16c fma avx2)
set(EXTATTN_avx2_LANES 8)
set(EXTATTN_avx2_REGISTERS 16)
set(EXTATTN_avx2_TILES 6x16 8x8)
set(EXTATTN_avx2_INT8 avx2_int8)

# 8-bit values in 16 bits. The byte instruction is no faster here, and it saturates.
set(EXTATTN_avx2_int8_NUMBERS i16)
set(EXTATTN_avx2_int8_TILES 6x16)

set(EXTATTN_baseline_FEATURES "")
set(EXTATTN_baseline_LANES 4)
set(EXTATTN_baseline_REGISTERS 14)  # two more hold products, as there is no multiply-add
set(EXTATTN_baseline_TILES 4x8)

set(EXTATTN_neon_FEATURES "")
set(EXTATTN_neon_LANES 4)
set(EXTATTN_neon_REGISTERS 32)
set(EXTATTN_neon_TILES 6x16 8x8)
set(EXTATTN_neon_INT8 neon_sdot)

set(EXTATTN_neon_sdot_NUMBERS i8)
set(EXTATTN_neon_sdot_ADDS arm_dot_prod)
set(EXTATTN_neon_sdot_TILES 6x16)

# Hexagon, in fixed point. SCHEDULE holds the generators' parameters.
set(EXTATTN_FIXED_POINT_KERNELS
    copy transpose from_floats to_floats from_bytes to_8_bits to_16_bits rescale add
    split_frequencies narrow_tokens narrow_attention narrow_weights linear wide_linear gate unit_rows
    row_log_softmax column_levels)
set(EXTATTN_hexagon_FEATURES hvx hvx_v66)
set(EXTATTN_hexagon_SCHEDULE tile_rows=8 words_together=4)

# The GPU. A tile is TOKENSxFEATURESxDEPTH: what a block computes, and how deep it stages operands.
set(EXTATTN_GPU_ATTENTION_KERNELS
    weigh weigh_aligned weigh_strided read_out read_out_aligned read_out_channels_first)
set(EXTATTN_GPU_ATTENTION_TILES
    64x64x32 64x64x16 128x32x16 128x16x16 64x16x32 32x64x32 16x64x64 16x32x64)

set(EXTATTN_GPU_LAYER_KERNELS linear convolution similarity read_out_values)
set(EXTATTN_GPU_LAYER_TILES 64x64x32 16x32x64)

set(EXTATTN_GPU_PLAIN_KERNELS
    column_levels column_levels_of_few_chunks copy_out gate_tokens choose_slots split_frequencies rank_tokens gather
    count_tokens layer_norm mean_pool)

set(EXTATTN_cuda_FEATURES cuda cuda_capability_80)
set(EXTATTN_opencl_FEATURES opencl cl_doubles)

include("${CMAKE_CURRENT_LIST_DIR}/tuned.cmake")
