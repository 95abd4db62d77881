# Compiles the fixed-point kernels that the planner chose.
include("${CMAKE_CURRENT_LIST_DIR}/hvx_symbols.cmake")

# Makes a static library of them. Every such library has the same symbols and headers.
function(extattn_add_fixed_point_kernels library folder)
    set(features no_runtime no_asserts no_bounds_query)
    if (extattn_arch STREQUAL "hexagon")
        list(APPEND features ${EXTATTN_hexagon_FEATURES})
        extattn_rename_hvx_symbols(silence extattn)
    else ()
        set(silence "${CMAKE_COMMAND}" -E true)
    endif ()
    list(JOIN features "-" features)
    file(MAKE_DIRECTORY "${folder}")
    add_library(${library} STATIC)
    set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
    set(includes "// Made from generators/plan/kernels.h.\n#pragma once\n\n")
    foreach (kernel IN LISTS EXTATTN_FIXED_POINT_KERNELS)
        set(name extattn_fixed_${kernel})
        add_custom_command(
            OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
            COMMAND extattn_fixed_point_generator -g ${kernel} -f ${name} -e object,c_header
                    -o "${folder}" target=${extattn_triple}-${features} ${ARGN}
            COMMAND ${silence} "${folder}/${name}.o"
            DEPENDS "$<TARGET_FILE:extattn_fixed_point_generator>"
            COMMENT "Generating ${kernel} for ${library}"
            VERBATIM)
        target_sources(${library} PRIVATE "${folder}/${name}.o")
        string(APPEND includes "#include \"${name}.h\"\n")
    endforeach ()
    file(CONFIGURE OUTPUT "${folder}/fixed_kernels.h" CONTENT "${includes}")
endfunction()

extattn_add_fixed_point_kernels(extattn_hexagon "${output_dir}" ${EXTATTN_hexagon_SCHEDULE})
target_link_libraries(extattn_kernels INTERFACE extattn_hexagon)

if (EXTATTN_BUILD_TESTS AND extattn_arch STREQUAL "hexagon")
    extattn_add_fixed_point_kernels(extattn_scalar "${output_dir}/scalar" uses_vectors=false)
endif ()
