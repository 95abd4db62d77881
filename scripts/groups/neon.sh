# 64-bit ARM: the C++ tests under qemu, the inner loops in llvm-mca, the other systems' kernels, and a
# link for macOS.
source scripts/neon.sh
missing_mach_o_linker() { missing_programs lld-19:ld64.lld-19; }

install_system_packages missing_mach_o_linker >&2
install_python_packages test
install_python_packages hexagon  # for zig
build_neon
build_preset android-kernels
build_preset apple-kernels
QEMU_CPU=cortex-a76 ctest --preset neon --parallel "$(nproc)"
# This CPU lacks sdot. The longest tests would call no kernel on it that the others do not.
longest='^Large|AForkedChild|Allocation|ALongSample|Threads|LargeWeights|PublishedShapes|NarrowForms'
QEMU_CPU=cortex-a53 ctest --preset neon --parallel "$(nproc)" --exclude-regex "$longest"
pytest tests/arm
