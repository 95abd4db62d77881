add_executable(example_c external_attention.c)
target_link_libraries(example_c PRIVATE extattn::extattn)
add_test(NAME example_c COMMAND example_c)
# e / (e + 1 + e^sqrt(1/2)), and 1 over the same.
set_tests_properties(example_c PROPERTIES PASS_REGULAR_EXPRESSION "first token: 0.4730 0.1740")
