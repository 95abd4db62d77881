# The toolchain and the build for Hexagon. Sourced after setup.sh.

missing_for_hexagon() {
    missing_programs qemu-user:qemu-hexagon llvm-19:llvm-objcopy-19 googletest:/usr/src/googletest
}

build_hexagon() {
    install_system_packages missing_for_hexagon >&2
    build_target extattn_product
    install_python_packages hexagon >&2
    build_preset hexagon
}
