find_package(benchmark REQUIRED)

add_executable(extattn_bench attention_bench.cpp copy_bench.cpp main.cpp scaling_bench.cpp)
target_link_libraries(extattn_bench PRIVATE extattn_timing benchmark::benchmark)
extattn_compile_together(extattn_bench)

if (CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND LINUX)
    add_library(extattn_avx2_only MODULE avx2_only.cpp)
    target_link_libraries(extattn_avx2_only PRIVATE extattn_options)
    set_target_properties(extattn_avx2_only PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endif ()
