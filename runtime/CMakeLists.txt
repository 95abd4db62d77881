function(extattn_add_runtime_library name)
    add_library(${name} ${ARGN})
    target_include_directories(${name} PUBLIC "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include")
    target_compile_options(${name} PRIVATE -fno-exceptions)
    target_link_libraries(${name} PRIVATE extattn_kernels extattn_options)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

extattn_add_runtime_library(extattn_runtime STATIC c_api.cpp checks.cpp error.cpp form.cpp threads.cpp)
target_compile_definitions(extattn_runtime PRIVATE EXTATTN_VERSION="${PROJECT_VERSION}")
target_link_libraries(extattn_runtime PRIVATE ${CMAKE_DL_LIBS})
if (extattn_has_pool)
    extattn_add_pool(extattn_runtime "${CMAKE_CURRENT_SOURCE_DIR}")
else ()
    target_sources(extattn_runtime PRIVATE no_pool.cpp)
endif ()

# For this project's own code, which also uses the operators behind the C API.
add_library(extattn_internals INTERFACE)
target_link_libraries(extattn_internals INTERFACE extattn_runtime extattn_kernels extattn_options)

if (EXTATTN_FIXED_POINT)
    target_sources(extattn_runtime PRIVATE
        fixed/engine.cpp fixed/external_attention.cpp fixed/hvx_lock.cpp fixed/layer.cpp
        fixed/matrix.cpp fixed/sample_arrays.cpp fixed/self_attention.cpp)
    if (extattn_arch STREQUAL "hexagon")
        # Keeps _Float16, which v66 lacks, out of HalideRuntime.h.
        target_compile_definitions(extattn_kernels INTERFACE HALIDE_RUNTIME_ASAN_DETECTED)
    endif ()
    return()
endif ()

target_sources(extattn_runtime PRIVATE
    dispatch.cpp hardware.cpp
    operators/convolution.cpp operators/cpu_engine.cpp operators/external_attention.cpp
    operators/hybrid_attention.cpp operators/linear.cpp operators/live_tokens.cpp
    operators/normaliser.cpp operators/outlier_guard.cpp operators/resize.cpp
    operators/score_store.cpp operators/self_attention.cpp
    gpu/engine.cpp gpu/external_attention.cpp gpu/hybrid_attention.cpp
    gpu/self_attention.cpp gpu/tiles.cpp)
add_dependencies(extattn_runtime extattn_gpu_headers)

# A GPU's library holds its kernels, what they call, and its device.
extattn_add_runtime_library(extattn_gpu_launch OBJECT gpu/launch.cpp)
if (EXTATTN_CUDA)
    extattn_add_runtime_library(extattn_cuda_device OBJECT gpu/cuda_device.cpp gpu/cuda_driver.cpp)
    add_dependencies(extattn_cuda_device extattn_cuda_objects)
    target_sources(extattn_cuda PRIVATE
        $<TARGET_OBJECTS:extattn_gpu_launch> $<TARGET_OBJECTS:extattn_cuda_device>)
    # The runtime's reference to it is weak, which alone takes nothing out of a library.
    target_link_libraries(extattn_runtime PRIVATE -Wl,-u,extattn_gpu_target extattn_cuda ${CMAKE_DL_LIBS})
endif ()
