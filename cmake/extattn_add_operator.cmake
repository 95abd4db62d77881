# extattn_add_operator(NAME ...): a static library and a C header for one operator, as
# docs/cpp.md describes. It needs the folders generators and runtime beside this file's.
#
# The library is the runtime's own sources under other names, with only the kernels that the
# request needs. Renaming is what lets any number of them link together.
include_guard(GLOBAL)
cmake_policy(VERSION 4.4)
enable_language(CXX)

include("${CMAKE_CURRENT_LIST_DIR}/../generators/planner.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/operator/engines.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/operator/interface.cmake")

function(extattn_add_operator operator)
    cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
    set(extattn_operator "${operator}")
    if (NOT CMAKE_CXX_COMPILER_LOADED)
        message(FATAL_ERROR "extattn: cannot generate ${operator}: its sources are C++, so add CXX to the project's LANGUAGES")
    endif ()
    if (NOT TARGET Halide::Runtime)
        include("${root}/cmake/find_halide.cmake")
    endif ()
    set(extattn_triple "${Halide_CMAKE_TARGET}")
    string(REGEX MATCH "^[^-]+" extattn_arch "${extattn_triple}")
    # The schedules' files run up to the next keyword.
    set(keywords ${ARGN})
    list(FILTER keywords INCLUDE REGEX "^[A-Z_]+$")
    list(APPEND keywords SCHEDULE)
    list(REMOVE_DUPLICATES keywords)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "${keywords}")
    extattn_plan(plan "${arg_SCHEDULE}" operator "${operator}" ${ARGN})
    cmake_language(EVAL CODE "${plan}")
    include("${root}/generators/programs.cmake")

    set(output_dir "${CMAKE_CURRENT_BINARY_DIR}/${operator}.extattn")
    file(MAKE_DIRECTORY "${output_dir}")
    add_library(${operator} STATIC)
    set_target_properties(${operator} PROPERTIES
        POSITION_INDEPENDENT_CODE ON CXX_STANDARD 23 CXX_SCAN_FOR_MODULES OFF UNITY_BUILD OFF
        EXPORT_COMPILE_COMMANDS OFF)
    target_include_directories(${operator} PRIVATE "${root}" "${root}/runtime/include")
    target_include_directories(${operator} SYSTEM PRIVATE "${output_dir}"
        "$<TARGET_PROPERTY:Halide::Runtime,INTERFACE_INCLUDE_DIRECTORIES>")
    target_compile_options(${operator} PRIVATE
        -O2 -fno-exceptions -fno-rtti -fno-asynchronous-unwind-tables -fno-tree-slp-vectorize
        -ffunction-sections -fdata-sections)
    # A project that enables only C links with the C driver, which would leave these out.
    target_link_libraries(${operator} INTERFACE "$<$<LINK_LANGUAGE:C>:${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES}>")

    extattn_add_runtime_sources(api/c_api.cpp api/checks.cpp common/error.cpp common/form.cpp threads/threads.cpp)
    target_link_libraries(${operator} PRIVATE ${CMAKE_DL_LIBS})
    if (op_threads EQUAL 1)
        extattn_add_runtime_sources(threads/no_pool.cpp)
    else ()
        include("${root}/cmake/thread_pool.cmake")
        if (NOT extattn_has_pool)
            message(FATAL_ERROR "extattn: cannot generate ${operator}: "
                "THREADS ${op_threads} needs Eigen's headers, and a target other than hexagon")
        endif ()
        extattn_add_pool(${operator} "${root}/runtime")
    endif ()

    if (op_targets STREQUAL "cuda")
        extattn_add_cuda_engine()
    elseif (op_targets STREQUAL "hexagon")
        extattn_add_hexagon_engine()
    elseif (op_engine STREQUAL "library")
        extattn_add_cpu_engine()
    else ()
        extattn_add_autoscheduled_engine()
    endif ()
    extattn_compile_runtime_sources()
    file(WRITE "${output_dir}/parameters.txt" "${op_parameters}")
    extattn_add_interface()
endfunction()
