# Ways to compile faster.
include_guard(GLOBAL)

# Compiles up to 21 of each target's files as one, since most of a file's time goes on the same
# headers. Call it once the targets are complete.
function(extattn_compile_together)
    foreach (target IN LISTS ARGN)
        set_target_properties(${target} PROPERTIES
            UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 21 EXPORT_COMPILE_COMMANDS OFF)
        if (NOT CMAKE_EXPORT_COMPILE_COMMANDS)
            continue()
        endif ()
        # The build does not use this target. It gives clang-tidy and editors a command for each file.
        add_library(${target}_by_file OBJECT EXCLUDE_FROM_ALL)
        set_target_properties(${target}_by_file PROPERTIES UNITY_BUILD OFF)
        foreach (property IN ITEMS
                 SOURCES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS LINK_LIBRARIES)
            get_property(value TARGET ${target} PROPERTY ${property})
            set_property(TARGET ${target}_by_file PROPERTY ${property} "${value}")
        endforeach ()
    endforeach ()
endfunction()

# For targets that have no hot loop, so that they compile sooner.
function(extattn_optimise_lightly)
    if (NOT EXTATTN_SANITIZE)
        set_property(TARGET ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
    endif ()
endfunction()
