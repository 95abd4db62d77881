# The toolchain and the build for 64-bit ARM. Sourced after setup.sh.

missing_for_neon() {
    missing_programs g++-aarch64-linux-gnu:aarch64-linux-gnu-g++ qemu-user:qemu-aarch64 \
        llvm-19:llvm-mca-19 googletest:/usr/src/googletest
}

build_neon() {
    install_system_packages missing_for_neon >&2
    build_target extattn_generator
    build_target extattn_network_generator
    build_target extattn_gpu_generator
    build_preset neon
}
