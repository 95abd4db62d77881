find_package(nlohmann_json 3.10 REQUIRED)

set(workloads "${PROJECT_SOURCE_DIR}/bench/workloads.json")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${workloads}")
file(READ "${workloads}" workloads)
file(CONFIGURE OUTPUT workloads.json.inc CONTENT "R\"json(@workloads@)json\"\n" @ONLY)

add_library(extattn_timing STATIC timing/peak.cpp timing/workload.cpp)
target_include_directories(extattn_timing PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(extattn_timing PUBLIC extattn_internals PRIVATE nlohmann_json::nlohmann_json)
# The peak is only a peak if it is optimised and its multiply-adds are fused.
set_source_files_properties(timing/peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
