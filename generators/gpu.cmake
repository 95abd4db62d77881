# Compiles the GPU's kernels that the planner chose, for CUDA and, in tests, for OpenCL.
# A generated operator sets `extattn_operator`, which is then the one library and starts every name.
include("${CMAKE_CURRENT_LIST_DIR}/generate.cmake")

set(kernel_prefix extattn)
if (extattn_operator)
    set(kernel_prefix ${extattn_operator}_extattn)
endif ()

# Adds one kernel to an API's objects, and its name to the list called `names`. Its three calls
# into Halide's runtime are renamed to those of runtime/cuda/launch.cpp.
function(extattn_compile_gpu_kernel names api kernel suffix)
    if (kernel IN_LIST omitted_kernels)
        set(${names} ${${names}} nullptr PARENT_SCOPE)
        return()
    endif ()
    set(name ${kernel_prefix}_${kernel}_${api}${suffix})
    set(features ${EXTATTN_${api}_FEATURES} no_runtime no_asserts no_bounds_query user_context)
    list(JOIN features "-" features)
    set(renames initialize_kernels finalize_kernels run)
    list(TRANSFORM renames REPLACE ".+" "--redefine-sym=halide_${api}_\\0=${kernel_prefix}_gpu_\\0")
    add_custom_command(
        OUTPUT "${output_dir}/${name}.h" "${output_dir}/${name}.o"
        BYPRODUCTS "${output_dir}/${name}.device_code"
        COMMAND extattn_gpu_generator -g gpu_${kernel} -f ${name} -o "${output_dir}"
                -e object,c_header,device_code target=${extattn_triple}-${features} ${ARGN}
        COMMAND "${CMAKE_OBJCOPY}" ${renames} "${output_dir}/${name}.o"
        DEPENDS "$<TARGET_FILE:extattn_gpu_generator>"
        COMMENT "Generating ${kernel} for ${api}${suffix}"
        VERBATIM)
    set(objects ${objects} "${output_dir}/${name}.o" PARENT_SCOPE)
    set(${names} ${${names}} ${name} PARENT_SCOPE)
    set(includes "${includes}#include \"${name}.h\"\n" PARENT_SCOPE)
endfunction()

# Makes the library extattn_<api> and its table, <api>_kernel_table.h.
function(extattn_add_gpu_kernels api)
    set(objects "")
    set(includes "")
    set(tile_tables "")
    foreach (kind IN ITEMS Attention Gradient Layer)
        string(TOUPPER ${kind} KIND)
        string(APPEND tile_tables "inline constexpr ${kind}Kernels k${kind}Tiles[] = {\n")
        set(tiles ${EXTATTN_GPU_${KIND}_TILES})
        # OpenCL takes seconds to compile a tile. It tests large inputs, and the emulator every tile.
        if (api STREQUAL opencl)
            list(GET tiles -1 tiles)
        endif ()
        foreach (tile IN LISTS tiles)
            string(REGEX MATCH "^([0-9]+)x([0-9]+)x([0-9]+)$" tile "${tile}")
            set(entries "{${CMAKE_MATCH_1}, ${CMAKE_MATCH_2}, ${CMAKE_MATCH_3}}")
            set(parameters
                tile_tokens=${CMAKE_MATCH_1} tile_features=${CMAKE_MATCH_2} tile_depth=${CMAKE_MATCH_3})
            foreach (kernel IN LISTS EXTATTN_GPU_${KIND}_KERNELS)
                extattn_compile_gpu_kernel(entries ${api} ${kernel} _${tile} ${parameters})
            endforeach ()
            list(JOIN entries ", " entries)
            string(APPEND tile_tables "    {${entries}},\n")
        endforeach ()
        string(APPEND tile_tables "};\n")
    endforeach ()
    set(entries kAttentionTiles kGradientTiles kLayerTiles)
    foreach (kernel IN LISTS EXTATTN_GPU_PLAIN_KERNELS)
        extattn_compile_gpu_kernel(entries ${api} ${kernel} "")
    endforeach ()
    list(JOIN entries ", " entries)
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/gpu_kernel_table.h.in"
        "${output_dir}/${api}_kernel_table.h" @ONLY)
    if (extattn_operator)
        target_sources(${extattn_operator} PRIVATE ${objects})
        return()
    endif ()
    add_custom_target(extattn_${api}_objects DEPENDS ${objects})
    add_library(extattn_${api} STATIC EXCLUDE_FROM_ALL ${objects})
    set_target_properties(extattn_${api} PROPERTIES LINKER_LANGUAGE CXX)
    add_dependencies(extattn_${api} extattn_${api}_objects)
endfunction()

if (EXTATTN_CUDA)
    extattn_add_gpu_kernels(cuda)
endif ()
if (EXTATTN_TEST_ON_OPENCL)
    extattn_add_gpu_kernels(opencl)
endif ()

# The runtime takes each kernel's signature from a generated header, with or without a GPU.
block()
    set(library ${extattn_operator})
    if (NOT extattn_operator)
        set(library extattn_gpu_headers)
        add_custom_target(${library})
    endif ()
    extattn_generate_signatures(${library} extattn_gpu_generator)
    foreach (kind IN ITEMS ATTENTION GRADIENT LAYER PLAIN)
        set(${kind}_members "")
        foreach (kernel IN LISTS EXTATTN_GPU_${kind}_KERNELS)
            string(APPEND ${kind}_members "  signatures::gpu_${kernel}* ${kernel};\n")
        endforeach ()
    endforeach ()
    configure_file("${CMAKE_CURRENT_LIST_DIR}/gpu_kernels.h.in" "${output_dir}/gpu_kernels.h" @ONLY)
endblock()
if (EXTATTN_CUDA AND NOT extattn_operator)
    add_dependencies(extattn_cuda_objects extattn_gpu_headers)
endif ()
