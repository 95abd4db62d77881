# The generator programs. There is one for each family of kernels, so that a change to one family
# compiles no other again.
if (TARGET extattn_generator)
    return()
endif ()

set(extattn_generator_SOURCES
    kernels/cpu/external_attention.cpp kernels/cpu/gradients.cpp kernels/cpu/layers.cpp kernels/cpu/operands.cpp
    kernels/cpu/pixels.cpp kernels/cpu/products.cpp kernels/cpu/self_attention.cpp kernels/cpu/whole_operator.cpp
    schedules/arm.cpp schedules/blocks.cpp schedules/cpu.cpp schedules/scalar.cpp schedules/x86.cpp)
set(extattn_network_generator_SOURCES kernels/cpu/network.cpp)
set(extattn_gpu_generator_SOURCES
    kernels/gpu/attention.cpp kernels/gpu/gradients.cpp kernels/gpu/layers.cpp schedules/cuda.cpp)
set(extattn_fixed_point_generator_SOURCES
    kernels/fixed/attention.cpp kernels/fixed/conversions.cpp schedules/hexagon.cpp)

set(EXTATTN_GENERATORS_DIR "" CACHE PATH "Generator programs that another build has made for this host")
set(generators_dir "${EXTATTN_GENERATORS_DIR}")
if (CMAKE_CROSSCOMPILING AND NOT generators_dir)
    set(generators_dir "${CMAKE_CURRENT_BINARY_DIR}/host")
endif ()

set(programs extattn_generator extattn_network_generator extattn_gpu_generator extattn_fixed_point_generator)
if (NOT generators_dir)
    include("${CMAKE_CURRENT_LIST_DIR}/../cmake/compile_time.cmake")
    foreach (program IN LISTS programs)
        list(TRANSFORM ${program}_SOURCES PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
        add_executable(${program} EXCLUDE_FROM_ALL ${${program}_SOURCES} "${CMAKE_CURRENT_LIST_DIR}/kernels/main.cpp")
        target_compile_features(${program} PRIVATE cxx_std_23)
        target_include_directories(${program} PRIVATE "${CMAKE_CURRENT_LIST_DIR}/..")
        target_link_libraries(${program} PRIVATE Halide::Halide $<TARGET_NAME_IF_EXISTS:extattn_options>)
        # Its work is done inside libHalide, so optimising it would only slow the build.
        target_compile_options(${program} PRIVATE -O0)
    endforeach ()
    extattn_compile_together(${programs})
    return()
endif ()

foreach (program IN LISTS programs)
    add_executable(${program} IMPORTED GLOBAL)
    set_target_properties(${program} PROPERTIES IMPORTED_LOCATION "${generators_dir}/${program}")
    if (NOT EXTATTN_GENERATORS_DIR)
        # The host's build knows whether anything has changed, so it is always asked.
        add_custom_target(${program}_on_host
            COMMAND "${CMAKE_COMMAND}" --build "${generators_dir}" --target ${program}
            BYPRODUCTS "${generators_dir}/${program}" USES_TERMINAL VERBATIM)
    endif ()
endforeach ()

if (CMAKE_CROSSCOMPILING AND NOT EXTATTN_GENERATORS_DIR)
    execute_process(
        COMMAND "${CMAKE_COMMAND}" -E env --unset=CC --unset=CXX --unset=CMAKE_TOOLCHAIN_FILE
                "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/../cmake/host_generators"
                -B "${generators_dir}" -G "${CMAKE_GENERATOR}" "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
                "-DCMAKE_PREFIX_PATH=${HalideHelpers_DIR}/.." --log-level=WARNING
        COMMAND_ERROR_IS_FATAL ANY)
endif ()
