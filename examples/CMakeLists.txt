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
