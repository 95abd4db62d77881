cmake_minimum_required(VERSION 4.4)
project(app LANGUAGES C)

include(FetchContent)
set(EXTATTN_BUILD_CLASSIFIER ON)
FetchContent_Declare(extattn GIT_REPOSITORY "${URL}" GIT_TAG main)
FetchContent_MakeAvailable(extattn)

add_executable(classify classify_pixels.c)
target_link_libraries(classify PRIVATE extattn::extattn)
file(WRITE "${PROJECT_BINARY_DIR}/model.txt" "${extattn_DEFAULT_MODEL}")
