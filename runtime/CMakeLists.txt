function(extattn_add_runtime_library name)
    add_library(${name} ${ARGN})
    target_include_directories(${name} PUBLIC "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include")
    # Packing pairs of pointers into vectors slows the code between the kernels.
    target_compile_options(${name} PRIVATE -fno-exceptions -fno-tree-slp-vectorize)
    target_link_libraries(${name} PRIVATE extattn_kernels extattn_options)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

extattn_add_runtime_library(extattn_runtime STATIC
    api/c_api.cpp api/checks.cpp common/error.cpp common/form.cpp threads/threads.cpp)
target_compile_definitions(extattn_runtime PRIVATE EXTATTN_VERSION="${PROJECT_VERSION}")
target_link_libraries(extattn_runtime PRIVATE ${CMAKE_DL_LIBS})
if (extattn_has_pool)
    extattn_add_pool(extattn_runtime "${CMAKE_CURRENT_SOURCE_DIR}")
else ()
    target_sources(extattn_runtime PRIVATE threads/no_pool.cpp)
endif ()

# The build does not use this target. It gives clang-tidy and editors the commands for these files.
extattn_add_runtime_library(extattn_other_sources OBJECT EXCLUDE_FROM_ALL
    ../generators/planner/main.cpp api/cuda_only.cpp cpu/autoscheduled.cpp threads/no_pool.cpp)
target_compile_options(extattn_other_sources PRIVATE -fexceptions)

# For this project's own code, which also uses the operators behind the C API.
add_library(extattn_internals INTERFACE)
target_link_libraries(extattn_internals INTERFACE extattn_runtime extattn_kernels extattn_options)

if (EXTATTN_FIXED_POINT)
    target_sources(extattn_runtime PRIVATE
        hexagon/engine.cpp hexagon/external_attention.cpp hexagon/hvx_lock.cpp hexagon/layer.cpp
        hexagon/matrix.cpp hexagon/sample_arrays.cpp hexagon/self_attention.cpp)
    if (extattn_arch STREQUAL "hexagon")
        # Keeps _Float16, which v66 lacks, out of HalideRuntime.h.
        target_compile_definitions(extattn_kernels INTERFACE HALIDE_RUNTIME_ASAN_DETECTED)
    endif ()
    if (EXTATTN_BUILD_CLASSIFIER)
        target_sources(extattn_runtime PRIVATE cpu/linear.cpp cpu/resize.cpp)
        # A program without the classifier then needs none of its kernels.
        set_source_files_properties(cpu/linear.cpp cpu/resize.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif ()
    extattn_compile_together(extattn_runtime)
    return()
endif ()

target_sources(extattn_runtime PRIVATE
    api/hardware.cpp
    cpu/backward_engine.cpp cpu/chunk_gradients.cpp cpu/memory_gradient.cpp cpu/scorer.cpp cpu/token_array.cpp
    cpu/convolution.cpp cpu/engine.cpp cpu/external_attention.cpp cpu/guarded_linear.cpp
    cpu/hybrid_attention.cpp cpu/linear.cpp cpu/live_tokens.cpp cpu/normaliser.cpp cpu/resize.cpp
    cpu/self_attention.cpp cpu/short_samples.cpp
    cuda/backward.cpp cuda/engine.cpp cuda/external_attention.cpp cuda/hybrid_attention.cpp
    cuda/memory_gradient.cpp cuda/self_attention.cpp cuda/tiles.cpp)
add_dependencies(extattn_runtime extattn_gpu_headers)

# A GPU's library holds its kernels, what they call, and its device.
extattn_add_runtime_library(extattn_gpu_launch OBJECT cuda/launch.cpp)
if (EXTATTN_CUDA)
    extattn_add_runtime_library(extattn_cuda_device OBJECT cuda/cuda_device.cpp cuda/cuda_driver.cpp)
    add_dependencies(extattn_cuda_device extattn_cuda_objects)
    target_sources(extattn_cuda PRIVATE
        $<TARGET_OBJECTS:extattn_gpu_launch> $<TARGET_OBJECTS:extattn_cuda_device>)
    # The runtime's reference to it is weak, which alone takes nothing out of a library.
    target_link_libraries(extattn_runtime PRIVATE -Wl,-u,extattn_gpu_target extattn_cuda ${CMAKE_DL_LIBS})
endif ()
extattn_compile_together(extattn_runtime)
