# Sourced by ./run and ./test, which set $root. It talks on stderr only.

venv=$root/.venv
build=$root/build/release
# pip compiles no module here, since few of PyTorch's are ever imported. Python keeps those that are.
unset PYTHONDONTWRITEBYTECODE

# Each system package, and a header that shows that it is there.
libraries=(
    libeigen3-dev:eigen3/Eigen/Core
    libjpeg-dev:jpeglib.h
    libpng-dev:png.h
    libtiff-dev:tiffio.h
    libwebp-dev:webp/demux.h
    libgif-dev:gif_lib.h
    libavif-dev:avif/avif.h
    libheif-dev:libheif/heif.h
    liblcms2-dev:lcms2.h
    zlib1g-dev:zlib.h
    libexif-dev:libexif/exif-data.h
    libutf8proc-dev:utf8proc.h
    libcli11-dev:CLI/CLI.hpp
    nlohmann-json3-dev:nlohmann/json.hpp
    libgtest-dev:gtest/gtest.h
    libgmock-dev:gmock/gmock.h
    libbenchmark-dev:benchmark/benchmark.h
)

say() { echo "setup: $*" >&2; }
give_up() { say "$@"; exit 1; }

missing_packages() {
    local compiler=${CXX:-c++} library
    command -v "$compiler" >/dev/null || echo g++
    command -v pkg-config >/dev/null || echo pkg-config
    python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv
    for library in "${libraries[@]}"; do
        printf '#if !__has_include(<%s>)\n#error\n#endif\n' "${library#*:}" |
            "$compiler" -E -x c++ - >/dev/null 2>&1 || echo "${library%%:*}"
    done
}

missing_python_headers() {
    local folder
    folder=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    [[ -f $folder/Python.h ]] || echo python3-dev
}

# Groups may run at once, but some steps must not. The turn on a file ends with the calling subshell.
take_turn() {
    exec 8<"$1"
    flock 8
}

# Installs the packages that the given function lists.
install_system_packages() (
    take_turn "$root/scripts/setup.sh"
    local missing as_root=()
    mapfile -t missing < <("$1")
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null ||
        give_up "install what Debian calls ${missing[*]}, then try again"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || give_up "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing with apt-get: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying the lists at hand"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" 8<&-
)

# Installs requirements/NAME.txt into the venv, once for each version of the file.
install_python_packages() (
    take_turn "$venv"
    local wanted=$root/requirements/$1.txt installed=$venv/installed-$1.txt
    [[ -f $installed && $(<"$installed") == "$(<"$wanted")" ]] && return
    say "installing into .venv: $(cut -d';' -f1 "$wanted" | xargs)"
    "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check -r "$wanted"
    cp "$wanted" "$installed"
)

# A venv and a CMake cache both hold absolute paths, so a checkout that has moved starts afresh.
make_venv() {
    [[ -x $venv/bin/python && -f $venv/made-for && $(<"$venv/made-for") == "$root" ]] && return
    say "making .venv"
    python3 -m venv --clear "$venv"
    rm -f "$build/set-up-for"
    echo "$root" >"$venv/made-for"
}

configure() {
    local stamp=$build/set-up-for state
    state=$(echo "$root"; cat "$root"/{scripts/setup.sh,requirements/build.txt,CMakePresets.json} | cksum)
    [[ -x $venv/bin/ninja && -f $stamp && $(<"$stamp") == "$state" ]] && return
    [[ $(uname -sm) == "Linux x86_64" ]] || give_up "this needs Linux on x86-64, not $(uname -sm)"
    install_system_packages missing_packages
    make_venv
    install_python_packages build
    say "configuring build/release"
    PATH=$venv/bin:$PATH cmake -S "$root" --preset release --fresh --log-level=WARNING
    echo "$state" >"$stamp"
}

# Only the tests need the Python extension, so it joins the build when they first ask for it.
configure_python() {
    install_python_packages bindings
    grep -q '^EXTATTN_BUILD_PYTHON:BOOL=ON' "$build/CMakeCache.txt" && return
    install_system_packages missing_python_headers
    say "adding the Python extension to build/release"
    PATH=$venv/bin:$PATH cmake "$build" --log-level=WARNING \
        -DEXTATTN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python"
}

# Sets up what is missing, and brings a Ninja target up to date.
build_target() {
    mkdir -p "$build"
    {
        # Two commands at once must not both build.
        flock 9
        configure
        [[ $1 != all ]] || configure_python
        if [[ $("$venv/bin/ninja" -C "$build" -n "$1" 2>&1) != *"no work to do"* ]]; then
            say "building"
            "$venv/bin/ninja" -C "$build" "$1"
        fi
    } 9>"$build/lock" >&2 </dev/null
}

missing_opencl() {
    [[ -f /usr/include/CL/cl.h ]] || echo ocl-icd-opencl-dev
    [[ -f /etc/OpenCL/vendors/pocl.icd ]] || echo pocl-opencl-icd
}

configure_opencl() {
    install_system_packages missing_opencl >&2
    grep -q '^EXTATTN_TEST_ON_OPENCL:BOOL=ON' "$build/CMakeCache.txt" && return
    flock "$build/lock" cmake "$build" --log-level=WARNING -DEXTATTN_TEST_ON_OPENCL=ON >&2
}

# Lists the package of each PACKAGE:PROGRAM or PACKAGE:/FILE that is not there.
missing_programs() {
    local each
    for each in "$@"; do
        [[ -e ${each#*:} ]] || command -v "${each#*:}" >/dev/null || echo "${each%%:*}"
    done
}

# Builds another preset, with the generators of build/release.
build_preset() {
    (
        cd "$root"
        mkdir -p "build/$1"
        take_turn "build/$1"
        "$venv/bin/cmake" --preset "$1" --log-level=WARNING \
            -DCMAKE_MAKE_PROGRAM="$venv/bin/ninja" -DEXTATTN_GENERATORS_DIR="$build/bin" "${@:2}"
        "$venv/bin/cmake" --build --preset "$1" --parallel "$(nproc)"
    ) >&2
}
