# A program that links this finds it, already loaded, when the library asks for NVIDIA's driver.
add_library(mock_cuda SHARED mock_cuda.cpp)
target_link_libraries(mock_cuda PRIVATE extattn_options)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(cuda_driver_test cuda_driver_test.cpp)
target_link_libraries(cuda_driver_test PRIVATE extattn_test_support mock_cuda)
if (EXTATTN_BUILD_CLASSIFIER)
    target_sources(cuda_driver_test PRIVATE classifier_reset_test.cpp)
    target_link_libraries(cuda_driver_test PRIVATE extattn_classifier)
endif ()
extattn_optimise_lightly(cuda_driver_test)
extattn_compile_together(cuda_driver_test)
gtest_discover_tests(cuda_driver_test WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")

# Its device keeps the linker from taking CUDA's out of the library.
add_executable(ptx_test EXCLUDE_FROM_ALL
    emulator/device.cpp emulator/parser.cpp emulator/semantics.cpp emulator/warps.cpp)
target_link_libraries(ptx_test PRIVATE attention_tests)
add_dependencies(ptx_test extattn_cuda_objects)
extattn_compile_together(ptx_test)
