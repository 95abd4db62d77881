# Gives an operator its engine, with the kernels that the planner chose.
include("${CMAKE_CURRENT_LIST_DIR}/../../generators/generate.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/../../generators/hvx_symbols.cmake")

function(extattn_add_runtime_sources)
    set_property(TARGET ${operator} APPEND PROPERTY EXTATTN_RUNTIME_SOURCES ${ARGN})
endfunction()

# Compiles as one file the runtime's sources that are left once `pattern` has included or excluded them.
function(extattn_join_runtime_sources name filter pattern)
    get_property(sources TARGET ${operator} PROPERTY EXTATTN_RUNTIME_SOURCES)
    list(FILTER sources ${filter} REGEX "${pattern}")
    list(TRANSFORM sources REPLACE ".+" "#include \"runtime/\\0\"\n")
    list(JOIN sources "" includes)
    # Without the targets' table, they need not be compiled again when a tile changes.
    file(CONFIGURE OUTPUT "${output_dir}/${name}" CONTENT "#define EXTATTN_WITHOUT_TARGETS\n${includes}")
    target_sources(${operator} PRIVATE "${output_dir}/${name}")
endfunction()

# They are joined because most of a file's time goes on the same headers.
function(extattn_compile_runtime_sources)
    set(outside_loops "^(api|common|threads)/|^cpu/(engine|guarded_linear|live_tokens|token_array|.*_attention)")
    extattn_join_runtime_sources(outside_loops.cpp INCLUDE "${outside_loops}")
    extattn_join_runtime_sources(inside_loops.cpp EXCLUDE "${outside_loops}")
    set_source_files_properties("${output_dir}/outside_loops.cpp" "${root}/runtime/api/hardware.cpp"
        PROPERTIES COMPILE_OPTIONS -Os)
endfunction()

function(extattn_add_cpu_engine)
    # Halide adds a description of each kernel's arguments, which is a fifth of a small operator.
    string(COMPARE EQUAL "${CMAKE_EXECUTABLE_FORMAT}" ELF drops_unused_sections)
    include("${root}/generators/cpu.cmake")

    set(ea external_attention normaliser scorer short_samples)
    set(sa self_attention)
    set(hybrid hybrid_attention external_attention normaliser scorer ${sa})
    set(sources guarded_linear linear live_tokens token_array engine ${${op_form}})
    list(TRANSFORM sources REPLACE ".+" "cpu/\\0.cpp")
    extattn_add_runtime_sources(${sources})
    target_sources(${operator} PRIVATE "${root}/runtime/api/hardware.cpp")
    set(ea ExternalAttention)
    set(sa SelfAttention)
    set(hybrid HybridAttention)
    target_compile_definitions(${operator} PRIVATE EXTATTN_ONLY_KIND=${${op_form}})
endfunction()

function(extattn_add_autoscheduled_engine)
    string(TOLOWER ${op_engine} plugin)
    find_library(EXTATTN_${op_engine} autoschedule_${plugin} REQUIRED
        HINTS "${HalideHelpers_DIR}/../.." NO_CMAKE_FIND_ROOT_PATH)
    set(parameters -p "${EXTATTN_${op_engine}}" autoscheduler=${op_engine} autoscheduler.parallelism=1)
    foreach (name IN ITEMS tokens channels out_channels slots heads head_mode norm eps scale_by_tokens)
        list(APPEND parameters ${name}=${op_${name}})
    endforeach ()
    extattn_generate(${operator} ${operator}_extattn_whole_operator WITH_RUNTIME PROGRAM extattn_generator
        GENERATOR whole_operator FEATURES ${op_features} PARAMETERS ${parameters})
    extattn_add_runtime_sources(cpu/autoscheduled.cpp)
endfunction()

function(extattn_add_cuda_engine)
    set(EXTATTN_CUDA ON)
    set(EXTATTN_TEST_ON_OPENCL OFF)
    include("${root}/generators/gpu.cmake")
    file(GLOB sources RELATIVE "${root}/runtime" "${root}/runtime/cuda/*.cpp")
    extattn_add_runtime_sources(api/cuda_only.cpp ${sources})
endfunction()

function(extattn_add_hexagon_engine)
    extattn_rename_hvx_symbols(after_generating ${operator}_extattn)
    # Unlike Halide's headers, it stays as it is when a tile changes, and so does all that includes it.
    extattn_generate_signatures(${operator} extattn_fixed_point_generator)
    set(header "#pragma once\n\n#include \"extattn_fixed_point_generator_signatures.h\"\n")
    foreach (kernel IN LISTS EXTATTN_FIXED_POINT_KERNELS)
        set(name ${operator}_extattn_fixed_${kernel})
        set(parameters "")
        if (kernel STREQUAL "linear")
            set(parameters ${EXTATTN_hexagon_SCHEDULE})
        endif ()
        extattn_generate(${operator} ${name} PROGRAM extattn_fixed_point_generator GENERATOR ${kernel}
            FEATURES ${EXTATTN_hexagon_FEATURES} PARAMETERS ${parameters})
        string(APPEND header "extern \"C\" extattn::signatures::${kernel} ${name};\n"
            "#define extattn_fixed_${kernel} ${name}\n")
    endforeach ()
    file(CONFIGURE OUTPUT "${output_dir}/fixed_kernels.h" CONTENT "${header}")
    file(GLOB sources RELATIVE "${root}/runtime" "${root}/runtime/hexagon/*.cpp")
    extattn_add_runtime_sources(${sources})
    # Keeps _Float16, which v66 lacks, out of HalideRuntime.h.
    target_compile_definitions(${operator} PRIVATE HALIDE_RUNTIME_ASAN_DETECTED)
endfunction()
