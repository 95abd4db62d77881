# libFuzzer, with ASan and UBSan, on the readers of models and configurations. Each runs for
# EXTATTN_FUZZ_SECONDS (default 10), and keeps its corpus and any crash in build/release/fuzz.
missing_fuzzer() {
    [[ -n $(find "$(clang++-22 -print-resource-dir 2>/dev/null)" -name 'libclang_rt.fuzzer*' 2>/dev/null) ]] ||
        printf '%s\n' clang-22 libclang-rt-22-dev
}
install_system_packages missing_fuzzer
install_python_packages test

mkdir -p "$build/fuzz"
cd "$build/fuzz"
PYTHONPATH=$root/tests python "$root/tests/fuzz/seeds.py"
for reader in model config; do
    build_target "fuzz_$reader"
    "$build/bin/fuzz_$reader" "corpus/$reader" -max_total_time="${EXTATTN_FUZZ_SECONDS:-10}" \
        -timeout=60 -malloc_limit_mb=200 -verbosity=0 -print_funcs=0 -print_final_stats=1
done
