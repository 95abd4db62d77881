# libFuzzer is clang's, so these targets put clang in the compiler's place. The classifier is compiled
# again with sanitizers, and the layers under it come from the ordinary build.
# Both must have the same C++ library.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
cmake_path(GET libgcc PARENT_PATH gcc_dir)
set(CMAKE_CXX_COMPILER_LAUNCHER sh -c "shift && exec clang++-22 --gcc-install-dir=${gcc_dir} \"$@\"" launcher)
set(CMAKE_CXX_LINKER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS "")  # some are only GCC's
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

find_package(nlohmann_json REQUIRED)
get_target_property(sources extattn_classifier SOURCES)
list(FILTER sources EXCLUDE REGEX c_api)
list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/pipelines/")
add_library(fuzzed_classifier OBJECT EXCLUDE_FROM_ALL ${sources})
set_target_properties(fuzzed_classifier PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 21)
target_include_directories(fuzzed_classifier PRIVATE "${PROJECT_BINARY_DIR}/pipelines")
target_compile_options(fuzzed_classifier PUBLIC ${sanitizers} -O1 -gline-tables-only -w)
target_link_options(fuzzed_classifier PUBLIC ${sanitizers})
target_link_libraries(fuzzed_classifier PUBLIC extattn_internals nlohmann_json::nlohmann_json)

foreach (reader IN ITEMS model config)
    add_executable(fuzz_${reader} EXCLUDE_FROM_ALL ${reader}.cpp)
    target_link_libraries(fuzz_${reader} PRIVATE fuzzed_classifier)
endforeach ()
