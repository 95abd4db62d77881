# Formatters, linters and the type checker.
sources() { find bench examples generators pipelines plugins python runtime tests -regextype awk -regex "$1"; }

install_python_packages lint
install_python_packages train  # for PyTorch's types
install_python_packages onnx
install_python_packages peers  # for OpenVINO's headers
install_python_packages report
install_python_packages tune
configure_opencl               # for its test's compile command
build_target extattn_opencl_objects
sources '.*\.(c|cpp|h|hpp)' | xargs clang-format --dry-run --Werror
ruff format --check bench examples models python scripts tests
ruff check bench examples models python scripts tests
mypy

# clang might find another GCC's C++ library.
gcc_dir=$(dirname "$("${CXX:-c++}" -print-libgcc-file-name)")
tidy() { python scripts/tidy.py "$@" --extra-arg="--gcc-install-dir=$gcc_dir"; }
fixed_point='^(runtime/hexagon|tests/hexagon)/'
build_target extattn_fixed_point_generator
build_preset fixed-point
sources '.*\.(c|cpp)' | grep -E "$fixed_point" | tidy "$root/build/fixed-point"
sources '.*\.(c|cpp)' | grep -vE "$fixed_point|openvino|graph/hexagon" | tidy "$build"
# It needs the kernels' headers of both builds.
echo pipelines/graph/hexagon/backend.cpp | tidy "$build" --extra-arg=-isystem"$root/build/fixed-point/generators/compiled"
# It is compiled on the user's machine, so the build has no command for it.
echo plugins/openvino.cpp | tidy "$build" --extra-arg=-isystem"$(echo "$venv"/lib/python3*/site-packages/openvino/include)"
echo "lint: clean"
