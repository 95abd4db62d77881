cmake_minimum_required(VERSION 4.4)
project(app LANGUAGES C)

find_package(extattn ${WANTED} REQUIRED)
file(WRITE "${PROJECT_BINARY_DIR}/model.txt" "${extattn_DEFAULT_MODEL}")
foreach (kind IN ITEMS extattn shared)
    add_executable(with_${kind} classify_pixels.c)
    target_link_libraries(with_${kind} PRIVATE extattn::${kind})
endforeach ()
