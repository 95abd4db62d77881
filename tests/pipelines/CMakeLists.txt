add_executable(classifier_api_test classifier_api_test.cpp)
target_link_libraries(classifier_api_test PRIVATE extattn_classifier extattn_test_support)
extattn_optimise_lightly(classifier_api_test)
gtest_discover_tests(classifier_api_test WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")

if (TARGET allocation_test)
    target_sources(allocation_test PRIVATE allocation_test.cpp)
    target_link_libraries(allocation_test PRIVATE extattn_classifier)
endif ()

add_executable(example_classifier "${PROJECT_SOURCE_DIR}/examples/classify_pixels.c")
target_link_libraries(example_classifier PRIVATE extattn::extattn)
add_test(NAME example_classifier
    COMMAND example_classifier "${PROJECT_SOURCE_DIR}/models/cifar10.safetensors")
set_tests_properties(example_classifier PROPERTIES PASS_REGULAR_EXPRESSION "^[a-z]+ [0-9.]+%")

# The other tests drive these and the command from pytest, with Pillow and NumPy as oracles.
add_executable(classify_pixels ../arm/classify_pixels.cpp)
target_link_libraries(classify_pixels PRIVATE extattn_classifier)
if (EXTATTN_BUILD_COMMAND)
    add_executable(dump_pixels dump_pixels.cpp)
    target_link_libraries(dump_pixels PRIVATE extattn_image)
endif ()
