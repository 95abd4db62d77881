# ONNX Runtime's custom operator. It needs that project's headers, and none of its libraries.
include(headers.cmake)
if (NOT EXTATTN_ONNXRUNTIME_INCLUDE_DIR)
    return()
endif ()

# It also holds the C API, for OpenVINO's extension to link.
add_library(extattn_onnx SHARED node.cpp onnxruntime.cpp)
add_library(extattn::onnx ALIAS extattn_onnx)
target_include_directories(extattn_onnx SYSTEM PRIVATE "${EXTATTN_ONNXRUNTIME_INCLUDE_DIR}")
target_link_libraries(extattn_onnx PRIVATE extattn::extattn extattn_options)
# Its threads' workspaces outlive a session, which would otherwise unload it.
target_link_options(extattn_onnx PRIVATE LINKER:-z,nodelete)
set_target_properties(extattn_onnx PROPERTIES EXPORT_NAME onnx CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/shared")
