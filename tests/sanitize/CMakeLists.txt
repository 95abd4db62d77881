add_executable(misuse misuse.cpp)
target_link_libraries(misuse PRIVATE extattn_internals)
