# The GPU's kernels without a GPU: their PTX in an emulator and through ptxas, and their schedule as
# OpenCL on the CPU. The other groups test the CUDA target itself, wherever it runs.
install_python_packages test
install_python_packages gpu
configure_opencl
for target in ptx_test opencl_test extattn_on_opencl; do build_target $target; done
export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd POCL_CACHE_DIR=$build/pocl-cache

# The emulator is too slow for the largest inputs, and PoCL takes seconds to compile each kernel, so
# they share the tests.
largest='*ALongSample*/opencl:*Million*/opencl:*BatchTooLarge*/opencl:*HugeBatch*/opencl'
EXTATTN_RUNS_SLOWLY=1 "$build/bin/ptx_test" --gtest_filter="*/ptx-${largest//\/opencl/}" --gtest_brief=1 &
emulator=$!
"$build/bin/opencl_test" --gtest_filter="$largest" --gtest_brief=1 | tee "$build/opencl.log"
wait $emulator
! grep -q SKIPPED "$build/opencl.log" || give_up "OpenCL does not run here"
pytest tests/gpu
