# Hexagon without Qualcomm's SDK: zig from PyPI compiles and links, and qemu runs the result.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR hexagon)
file(GLOB wheels "${CMAKE_CURRENT_LIST_DIR}/../../.venv/lib/python3*/site-packages/ziglang")
find_program(ZIG zig HINTS ${wheels} REQUIRED)
set(CMAKE_C_COMPILER "${ZIG}" cc -target hexagon-linux-musl -mcpu=hexagonv66)
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target hexagon-linux-musl -mcpu=hexagonv66)
# Debian 12's qemu gives a load stale bytes where a wider store in its packet overlaps it.
add_compile_options("SHELL:-mllvm -slot1-store-slot0-load=false")
# zig would otherwise spend much of its time on debug information.
add_compile_options($<$<CONFIG:Release>:-g0>)
set(extattn_linker "${ZIG}" ld.lld)
find_program(CMAKE_OBJCOPY NAMES llvm-objcopy llvm-objcopy-19 REQUIRED)
# zig has its own libraries, and the host's are of no use.
set(CMAKE_FIND_ROOT_PATH "${CMAKE_CURRENT_LIST_DIR}")
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
# Programs are static, and lld does not relax the dynamic model for Hexagon. The host's headers come
# last, for nlohmann/json.
set(CMAKE_CXX_FLAGS_INIT "-ftls-model=local-exec -idirafter /usr/include")
set(CMAKE_EXE_LINKER_FLAGS_INIT "\"${CMAKE_CURRENT_LIST_DIR}/hexagon_exceptions.c\"")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-hexagon)
