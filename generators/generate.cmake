include_guard(GLOBAL)

# Runs GENERATOR of a PROGRAM, which gives the function `name` as `output_dir`/`name`.o. The object
# joins the sources of `library`. `after_generating` may hold a command that changes the object, or
# `drops_unused_sections` may be set.
#
# add_halide_library would tie it to a Halide runtime, which kernels never call: with none linked,
# a kernel that could allocate, print or abort fails to link.
function(extattn_generate library name)
    cmake_parse_arguments(PARSE_ARGV 2 arg "WITH_RUNTIME" "PROGRAM;GENERATOR" "FEATURES;PARAMETERS")
    set(features ${arg_FEATURES} no_runtime no_asserts no_bounds_query)
    if (arg_WITH_RUNTIME)
        list(REMOVE_ITEM features no_runtime)
    endif ()
    list(JOIN features "-" features)
    set(object "${output_dir}/${name}.o")
    set(then "")
    if (after_generating AND NOT arg_WITH_RUNTIME)
        set(then COMMAND ${after_generating} "${object}")
    elseif (drops_unused_sections)
        set(then COMMAND "${CMAKE_LINKER}" -r --gc-sections -u ${name} -o "${object}.kept" "${object}"
                 COMMAND "${CMAKE_COMMAND}" -E rename "${object}.kept" "${object}")
    endif ()
    add_custom_command(
        OUTPUT "${object}"
        COMMAND ${arg_PROGRAM} -g ${arg_GENERATOR} -f ${name} -e object -o "${output_dir}"
                target=${extattn_triple}-${features} ${arg_PARAMETERS}
        ${then}
        DEPENDS "$<TARGET_FILE:${arg_PROGRAM}>"
        COMMENT "Generating ${name}"
        VERBATIM)
    target_sources(${library} PRIVATE "${object}")
endfunction()

# Adds `output_dir`/`program`_signatures.h to the sources of `library`. It gives the type of each of
# the program's kernels, which is the same for every target and schedule.
function(extattn_generate_signatures library program)
    set(header "${output_dir}/${program}_signatures.h")
    add_custom_command(
        OUTPUT "${header}"
        COMMAND ${program} --signatures "${header}"
        DEPENDS "$<TARGET_FILE:${program}>"
        COMMENT "Generating the signatures of ${program}"
        VERBATIM)
    target_sources(${library} PRIVATE "${header}")
endfunction()
