find_package(nlohmann_json 3.10 REQUIRED)

# Each becomes a string literal, in NAME.inc.
foreach (path IN ITEMS "${PROJECT_SOURCE_DIR}/bench/workloads.json" model/imagenet_classes.txt)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
    file(READ "${path}" text)
    cmake_path(GET path FILENAME name)
    file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"text(@text@)text\"\n" @ONLY)
endforeach ()

add_library(extattn_timing STATIC EXCLUDE_FROM_ALL timing/peak.cpp timing/workload.cpp)
target_include_directories(extattn_timing PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(extattn_timing PUBLIC extattn_internals PRIVATE nlohmann_json::nlohmann_json)
# The peak is only a peak if it is optimised and its multiply-adds are fused.
set_source_files_properties(timing/peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

add_library(extattn_classifier STATIC
    input_file.cpp
    graph/attention_weights.cpp graph/backend.cpp graph/builder.cpp graph/layer_loader.cpp
    graph/memory_plan.cpp graph/network.cpp graph/outliers.cpp graph/passes.cpp graph/row_taps.cpp
    graph/cpu/depthwise.cpp graph/cpu/pointwise.cpp
    importers/backbones.cpp importers/blocks.cpp importers/cnn.cpp importers/mobilenet.cpp importers/mobilevit.cpp
    importers/positions.cpp importers/pretrained.cpp importers/processors.cpp importers/resnet.cpp importers/timm.cpp
    importers/timm_folder.cpp importers/timm_names.cpp importers/transformer.cpp importers/transformers.cpp
    importers/vit.cpp
    model/c_api.cpp model/classifier.cpp model/config.cpp model/framing.cpp model/hub_cache.cpp model/json.cpp
    model/labels.cpp model/metadata.cpp model/model_source.cpp model/safetensors.cpp)
if (EXTATTN_FIXED_POINT)
    target_sources(extattn_classifier PRIVATE graph/hexagon/backend.cpp)
else ()
    target_sources(extattn_classifier PRIVATE
        graph/cpu/backend.cpp graph/cpu/direct.cpp graph/cpu/winograd.cpp graph/gpu_backend.cpp)
endif ()
target_include_directories(extattn_classifier PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
set_target_properties(extattn_classifier PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(extattn_classifier PUBLIC extattn_internals PRIVATE nlohmann_json::nlohmann_json)
extattn_compile_together(extattn_classifier)

if (NOT EXTATTN_BUILD_COMMAND)
    return()
endif ()

find_package(GIF 5.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET
    lcms2 libexif libjpeg libpng libtiff-4 libwebp libwebpdemux zlib)

add_library(extattn_image STATIC
    image/avif.cpp image/bitmap.cpp image/bmp.cpp image/codec_library.cpp image/find_images.cpp
    image/gif.cpp image/heic.cpp image/jpeg.cpp image/orientation.cpp image/png.cpp
    image/png_chunks.cpp image/read_image.cpp image/sheet.cpp image/tiff.cpp image/tiff_file.cpp
    image/webp.cpp)
target_link_libraries(extattn_image
    PUBLIC extattn_classifier PRIVATE PkgConfig::codecs GIF::GIF ${CMAKE_DL_LIBS})

# These are not linked. The first file that needs one loads it, by the soname that suits its headers.
foreach (codec IN ITEMS AVIF HEIF)
    string(TOLOWER lib${codec} package)
    pkg_check_modules(${codec} REQUIRED ${package})
    list(GET ${codec}_LINK_LIBRARIES 0 library)
    file(REAL_PATH "${library}" library)
    string(REGEX MATCH "${package}\\.(so\\.[0-9]+|[0-9.]+dylib)" soname "${library}")
    target_compile_definitions(extattn_image PRIVATE EXTATTN_${codec}_SONAME="${soname}")
    target_include_directories(extattn_image SYSTEM PRIVATE ${${codec}_INCLUDE_DIRS})
endforeach ()

find_package(CLI11 2 REQUIRED)
# Static if it can be, so that starting the command loads one library fewer.
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
add_library(extattn_command_objects OBJECT
    command/batch.cpp command/bench.cpp command/class_folders.cpp command/class_names.cpp
    command/classify.cpp command/embed.cpp command/eval.cpp command/info.cpp command/interrupts.cpp command/main.cpp
    command/map_folder.cpp command/output.cpp command/scores.cpp command/slots.cpp)
target_link_libraries(extattn_command_objects PRIVATE
    extattn_image extattn_timing CLI11::CLI11 nlohmann_json::nlohmann_json "${UTF8PROC_LIBRARY}")
extattn_optimise_lightly(extattn_command_objects extattn_timing)
extattn_compile_together(extattn_image extattn_command_objects)

# The models' folder is absolute, or starts from the program's folder.
function(extattn_add_command name models_dir)
    add_executable(${name} ${ARGN} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/command/bundled_model.cpp")
    target_compile_definitions(${name} PRIVATE EXTATTN_MODELS_DIR="${models_dir}")
    target_link_libraries(${name} PRIVATE extattn_command_objects extattn_internals)
endfunction()

extattn_add_command(extattn_command "${PROJECT_SOURCE_DIR}/models")
set_target_properties(extattn_command PROPERTIES OUTPUT_NAME extattn)
if (EXTATTN_INSTALL)
    extattn_add_command(extattn_installed_command ../share/extattn)
endif ()
