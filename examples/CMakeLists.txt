add_executable(example_c external_attention.c)
target_link_libraries(example_c PRIVATE extattn::extattn)
add_test(NAME example_c COMMAND example_c)
# e / (e + 1 + e^sqrt(1/2)), and 1 over the same.
set_tests_properties(example_c PROPERTIES PASS_REGULAR_EXPRESSION "first token: 0.4730 0.1740")

add_executable(example_cpp hybrid_attention.cpp)
target_link_libraries(example_cpp PRIVATE extattn::extattn)
add_test(NAME example_cpp COMMAND example_cpp)
# A third from EA, and from self-attention the mean of the remainder, which is 1, 0, 1.
set_tests_properties(example_cpp PROPERTIES PASS_REGULAR_EXPRESSION "middle token: 1.0000")

if (extattn_arch STREQUAL "x86" AND NOT EXTATTN_SANITIZE)
    # The schedule is from: python -m extattn tune --tokens 400 --channels 20 --slots 10
    extattn_add_operator(patches TOKENS 400 CHANNELS 20 SLOTS 10 SCHEDULE patches-avx512.schedule)
    add_executable(example_tuned tuned_operator.c)
    target_link_libraries(example_tuned PRIVATE patches extattn::extattn)
    add_test(NAME example_tuned COMMAND example_tuned)
endif ()

# Its test links it, to the ONNX Runtime of the Python package.
if (TARGET extattn_onnx)
    add_library(example_onnx_runtime STATIC run_in_onnx_runtime.cpp)
    target_include_directories(example_onnx_runtime SYSTEM PRIVATE "${EXTATTN_ONNXRUNTIME_INCLUDE_DIR}")
endif ()
