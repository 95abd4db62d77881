"""Builds and runs programs as a user would, away from the checkout."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from paths import BIN, DEFAULT_MODEL, ROOT

# The fewest kernels that classify, and C++ that is not optimised.
QUICK_BUILD = [
    "-DEXTATTN_CPU_TARGETS=baseline",
    "-DEXTATTN_CUDA=OFF",
    "-DCMAKE_BUILD_TYPE=Release",
    "-DCMAKE_CXX_FLAGS_RELEASE=-O0",
]
BUILT_GENERATORS = f"-DEXTATTN_GENERATORS_DIR={BIN}"


def run(*command, env=None, **options):
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **options,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def build_project(name, folder, *options):
    """Copies a project beside the examples that it compiles, and returns its build folder."""
    shutil.copytree(Path(__file__).parent / name, folder / name)
    for example in ("classify_pixels.c", "hybrid_attention.cpp"):
        shutil.copy(ROOT / "examples" / example, folder / name)
    run("cmake", "-G", "Ninja", "-S", name, "-B", "build", *options, cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    return folder / "build"


@cache
def sky_in_the_checkout():
    return run(BIN / "example_classifier", DEFAULT_MODEL)


def assert_classifies(program, model, **options):
    printed = run(program, model, **options)
    assert re.fullmatch(r"([\w, -]+ [\d.]+%\n){2}", printed)
    assert printed == sky_in_the_checkout()
