# The tests under ASan, UBSan and TSan, kernels included, and on older x86 CPUs under qemu.
missing_emulator() { missing_programs qemu-user:qemu-x86_64; }

install_system_packages missing_emulator >&2
install_python_packages test
for preset in asan tsan; do
    build_preset $preset
    ctest --preset $preset --parallel "$(nproc)"
done
pytest tests/sanitize
# The command, on good and bad files. Its other tests turn on time or memory, which ASan changes.
EXTATTN_BUILD=$root/build/asan pytest tests/pipelines/test_{command,images,inside,model_file,network}.py \
    -k 'not progress_bar and not bench_times'
