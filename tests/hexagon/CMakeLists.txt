target_sources(extattn_test_support PRIVATE fixed_target.cpp)

add_executable(fixed_point_test fixed_point_test.cpp hvx_lock_test.cpp quantised_test.cpp)
target_link_libraries(fixed_point_test PRIVATE extattn_test_support)
extattn_optimise_lightly(fixed_point_test)
extattn_compile_together(fixed_point_test)
gtest_discover_tests(fixed_point_test NO_PRETTY_VALUES)

if (TARGET extattn_scalar)
    add_executable(one_call_in_vectors one_call.cpp)
    target_link_libraries(one_call_in_vectors PRIVATE extattn::extattn extattn_options)

    # The runtime's file alone, so that the other kernels are not linked.
    add_executable(one_call_in_scalars one_call.cpp)
    target_link_libraries(one_call_in_scalars PRIVATE
        $<COMPILE_ONLY:extattn_runtime> $<TARGET_FILE:extattn_runtime> extattn_scalar)
    add_dependencies(one_call_in_scalars extattn_runtime)
endif ()

if (EXTATTN_BUILD_CLASSIFIER)
    add_executable(classify_pixels ../arm/classify_pixels.cpp)
    target_link_libraries(classify_pixels PRIVATE extattn_classifier)
    add_executable(example_classifier "${PROJECT_SOURCE_DIR}/examples/classify_pixels.c")
    target_link_libraries(example_classifier PRIVATE extattn::extattn)
    set_target_properties(example_classifier PROPERTIES LINKER_LANGUAGE CXX)  # zig names no C++ library
endif ()
