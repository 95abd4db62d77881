if (CMAKE_CROSSCOMPILING)
    set(GOOGLETEST_SOURCE_DIR /usr/src/googletest CACHE PATH "GoogleTest's source, for a cross build")
    set(INSTALL_GTEST OFF)
    set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
    add_subdirectory("${GOOGLETEST_SOURCE_DIR}" googletest SYSTEM EXCLUDE_FROM_ALL)
    target_compile_options(gtest PRIVATE -w)
    set(CMAKE_GTEST_DISCOVER_TESTS_DISCOVERY_MODE PRE_TEST)
else ()
    find_package(GTest REQUIRED)
endif ()
include(GoogleTest)

add_library(extattn_test_support STATIC support/attention_case.cpp support/reference.cpp)
target_link_libraries(extattn_test_support PUBLIC extattn_internals GTest::gmock GTest::gtest_main)

if (EXTATTN_FIXED_POINT)
    add_subdirectory(hexagon)
    return()
endif ()
target_sources(extattn_test_support PRIVATE support/cpu_target.cpp)

# The tests that also run on a GPU.
add_library(attention_tests OBJECT
    runtime/external_attention_test.cpp runtime/forms_test.cpp runtime/self_attention_test.cpp
    runtime/training_test.cpp)
target_link_libraries(attention_tests PUBLIC extattn_test_support)
if (EXTATTN_BUILD_CLASSIFIER)
    target_sources(attention_tests PRIVATE pipelines/graph_test.cpp)
    target_link_libraries(attention_tests PUBLIC extattn_classifier)
endif ()
if (EXTATTN_CUDA)
    target_sources(attention_tests PRIVATE gpu/gpu_test.cpp)
    if (EXTATTN_BUILD_CLASSIFIER)
        target_sources(attention_tests PRIVATE gpu/classifier_test.cpp)
    endif ()
endif ()

add_executable(runtime_test
    runtime/c_api_test.cpp runtime/cpu_quota_test.cpp runtime/large_test.cpp runtime/layers_test.cpp
    runtime/outliers_test.cpp runtime/paired_test.cpp runtime/pixels_test.cpp runtime/threads_test.cpp)
target_link_libraries(runtime_test PRIVATE attention_tests)
set(programs runtime_test)
if (EXTATTN_SANITIZE)
    add_subdirectory(sanitize)
else ()
    # It replaces malloc, as the sanitizers do.
    add_executable(allocation_test runtime/allocation_test.cpp support/allocations.cpp)
    list(APPEND programs allocation_test)
endif ()
foreach (program IN LISTS programs)
    target_link_libraries(${program} PRIVATE extattn_test_support)
    gtest_discover_tests(${program} NO_PRETTY_VALUES WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endforeach ()
if (EXTATTN_CUDA)
    add_subdirectory(gpu)
endif ()

if (EXTATTN_BUILD_CLASSIFIER)
    add_subdirectory(fuzz)
    add_subdirectory(pipelines)
endif ()

# Only so that clang-tidy knows how to compile it.
add_library(halide_neighbour OBJECT EXCLUDE_FROM_ALL install/halide_project/neighbour.c)
target_link_libraries(halide_neighbour PRIVATE extattn::extattn Halide::Runtime)

# An object that defines the GPU's device keeps the linker from taking CUDA's out of the library.
if (EXTATTN_TEST_ON_OPENCL)
    find_package(OpenCL REQUIRED)
    add_library(opencl_device OBJECT EXCLUDE_FROM_ALL gpu/opencl_device.cpp)
    target_link_libraries(opencl_device PUBLIC extattn_internals OpenCL::OpenCL)
    add_dependencies(opencl_device extattn_opencl_objects)
    target_link_libraries(opencl_device INTERFACE $<TARGET_OBJECTS:extattn_gpu_launch> extattn_opencl)
    add_executable(opencl_test EXCLUDE_FROM_ALL)
    target_link_libraries(opencl_test PRIVATE opencl_device attention_tests)
    extattn_add_command(extattn_on_opencl "${PROJECT_SOURCE_DIR}/models" EXCLUDE_FROM_ALL)
    target_link_libraries(extattn_on_opencl PRIVATE opencl_device)
endif ()
