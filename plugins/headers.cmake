# Finds ONNX Runtime's headers, or takes them from conda-forge's package, since its wheel has none.
find_path(EXTATTN_ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h
    PATHS "${CMAKE_CURRENT_BINARY_DIR}/onnxruntime/include"
    PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if (EXTATTN_ONNXRUNTIME_INCLUDE_DIR)
    return()
endif ()

# The oldest that is supported, since a later ONNX Runtime loads what was built for an earlier one.
set(package onnxruntime-cpp-1.24.2-hc421db2_0_cpu)
set(folder "${CMAKE_CURRENT_BINARY_DIR}/onnxruntime")
file(DOWNLOAD "https://conda.anaconda.org/conda-forge/linux-64/${package}.conda" "${folder}/package.zip"
    STATUS status INACTIVITY_TIMEOUT 30)
if (NOT status MATCHES "^0;")
    message(WARNING "extattn: ONNX Runtime's headers could not be downloaded (${status}), so its custom operator is "
        "left out. Set EXTATTN_ONNXRUNTIME_INCLUDE_DIR to their folder, or EXTATTN_ONNX to OFF.")
    return()
endif ()
file(SHA256 "${folder}/package.zip" hash)
if (NOT hash STREQUAL b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c)
    message(FATAL_ERROR "extattn: the download of ${package} has the wrong checksum")
endif ()
file(ARCHIVE_EXTRACT INPUT "${folder}/package.zip" DESTINATION "${folder}")
file(ARCHIVE_EXTRACT INPUT "${folder}/pkg-${package}.tar.zst" DESTINATION "${folder}" PATTERNS include/*)
set_property(CACHE EXTATTN_ONNXRUNTIME_INCLUDE_DIR PROPERTY VALUE "${folder}/include/onnxruntime/core/session")
