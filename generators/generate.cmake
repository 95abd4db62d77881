include_guard(GLOBAL)

# Runs GENERATOR of a PROGRAM, which gives the function `name` as `output_dir`/`name`.o or .h. The
# object or header joins the sources of `library`. `after_generating` may hold a command that changes
# the object, or `drops_unused_sections` may be set.
#
# add_halide_library would tie it to a Halide runtime, which kernels never call: with none linked,
# a kernel that could allocate, print or abort fails to link.
function(extattn_generate library name)
    cmake_parse_arguments(PARSE_ARGV 2 arg "WITH_RUNTIME" "PROGRAM;GENERATOR" "EMIT;FEATURES;PARAMETERS")
    set(features ${arg_FEATURES} no_runtime no_asserts no_bounds_query)
    if (arg_WITH_RUNTIME)
        list(REMOVE_ITEM features no_runtime)
    endif ()
    list(JOIN features "-" features)
    list(JOIN arg_EMIT "," emit)
    list(TRANSFORM arg_EMIT REPLACE "^object$" "${output_dir}/${name}.o")
    list(TRANSFORM arg_EMIT REPLACE "^c_header$" "${output_dir}/${name}.h")
    # A header is the same for every target, and some kernels have no schedule for Hexagon.
    if (emit STREQUAL c_header)
        string(REGEX REPLACE "^hexagon-.*" x86-64-linux extattn_triple ${extattn_triple})
    endif ()
    set(then "")
    if (after_generating AND emit MATCHES "object" AND NOT arg_WITH_RUNTIME)
        set(then COMMAND ${after_generating} "${output_dir}/${name}.o")
    elseif (drops_unused_sections AND emit MATCHES "object")
        set(object "${output_dir}/${name}.o")
        set(then COMMAND "${CMAKE_LINKER}" -r --gc-sections -u ${name} -o "${object}.kept" "${object}"
                 COMMAND "${CMAKE_COMMAND}" -E rename "${object}.kept" "${object}")
    endif ()
    add_custom_command(
        OUTPUT ${arg_EMIT}
        COMMAND ${arg_PROGRAM} -g ${arg_GENERATOR} -f ${name} -e ${emit} -o "${output_dir}"
                target=${extattn_triple}-${features} ${arg_PARAMETERS}
        ${then}
        DEPENDS "$<TARGET_FILE:${arg_PROGRAM}>"
        COMMENT "Generating ${name}"
        VERBATIM)
    target_sources(${library} PRIVATE ${arg_EMIT})
endfunction()
