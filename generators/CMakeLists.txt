include(planner.cmake)
include(programs.cmake)

set(EXTATTN_TUNED_DIR "${CMAKE_CURRENT_LIST_DIR}/tuned" CACHE PATH "Tuned schedules for the general library")
# A glob with CONFIGURE_DEPENDS would leave the build never quite up to date.
if (IS_DIRECTORY "${EXTATTN_TUNED_DIR}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${EXTATTN_TUNED_DIR}")
endif ()
file(GLOB schedules "${EXTATTN_TUNED_DIR}/*.schedule")
set(sanitizer ${EXTATTN_SANITIZE} none)
list(GET sanitizer 0 sanitizer)
extattn_plan(plan "${schedules}" library ${sanitizer} ${EXTATTN_CPU_TARGETS})
cmake_language(EVAL CODE "${plan}")

set(output_dir "${CMAKE_CURRENT_BINARY_DIR}/compiled")
file(MAKE_DIRECTORY "${output_dir}")

add_library(extattn_kernels INTERFACE)
target_include_directories(extattn_kernels SYSTEM INTERFACE "${output_dir}")
target_link_libraries(extattn_kernels INTERFACE Halide::Runtime)

# GNU's ar cannot index Apple's objects.
if (EXTATTN_KERNELS_FOR MATCHES "osx|ios" AND NOT APPLE)
    find_program(LLVM_AR NAMES llvm-ar llvm-ar-19 REQUIRED)
    set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>"
        "\"${LLVM_AR}\" --format=darwin qcs <TARGET> <OBJECTS>")
endif ()

if (EXTATTN_FIXED_POINT)
    include(fixed_point.cmake)
    if (NOT EXTATTN_BUILD_CLASSIFIER)
        return()
    endif ()
    extattn_rename_hvx_symbols(after_generating extattn)
endif ()
foreach (library IN LISTS extattn_cpu_libraries)
    add_library(${library} STATIC)
    set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(extattn_kernels INTERFACE ${library})
endforeach ()
include(cpu.cmake)
if (NOT EXTATTN_KERNELS_FOR AND NOT EXTATTN_FIXED_POINT)
    include(gpu.cmake)
endif ()
