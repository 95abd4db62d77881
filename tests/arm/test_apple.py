"""Links the library for macOS with no Mac: zig has its headers, and LLVM has a Mach-O linker."""

import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from paths import ROOT

ZIG = Path(find_spec("ziglang").origin).parent
LINUX, APPLE = ROOT / "build/neon", ROOT / "build/apple-kernels"
# What libc++ and libc++abi would give. Only a Mac has those.
OF_THE_CXX_LIBRARY = r"__Z(?!.*extattn)|___cxa_|___gxx_personality"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def runtime_commands():
    """Those of the build for ARM Linux."""
    listing = run("ninja", "-C", LINUX, "-t", "commands", "extattn_runtime")
    return [line for line in listing.splitlines() if re.search(r"runtime\.dir/\S+ -c ", line)]


def compile_for_macos(command, folder):
    """With the command's options, but the headers of Apple's kernels."""
    options = re.findall(r"(?<= )(?:-isystem ?|-[DIf]|-std=)\S+", command)
    options.remove("-fno-gnu-unique")  # only GCC has it
    source = Path(shlex.split(command)[-1])
    made = folder / f"{source.name}.o"
    run(
        *(ZIG / "zig", "c++", "-target", "aarch64-macos", "-O0", "-g0", "-fno-sanitize=all"),
        *("-isystem", APPLE / "generators/compiled", *shlex.split(" ".join(options))),
        *("-c", source, "-o", made),
    )
    return made


def test_the_runtime_and_the_kernels_link_with_nothing_left_undefined(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(lambda each: compile_for_macos(each, tmp_path), runtime_commands()))
    undefined = set(run("llvm-nm-19", "-j", "--undefined-only", *objects).split())
    library, system = tmp_path / "libextattn.dylib", tmp_path / "libSystem.tbd"
    # LLVM 19 cannot read the name of Apple's newest architecture.
    system.write_text((ZIG / "lib/libc/darwin/libSystem.tbd").read_text().replace("e.x1-", "e-"))
    run(
        *("ld64.lld-19", "-dylib", "-arch", "arm64", "-platform_version", "macos", "15", "15"),
        *(
            word
            for name in undefined
            if re.match(OF_THE_CXX_LIBRARY, name)
            for word in ("-U", name)
        ),
        *(*objects, APPLE / "lib/libextattn_neon.a", system),
        *("-o", library),
    )
    defined = run("llvm-nm-19", "-j", "--defined-only", library).split()
    assert {"_extattn_run", "_extattn_linear_to_rows_neon_sdot_4x16"} <= set(defined)
