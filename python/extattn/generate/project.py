"""Builds an operator with CMake, in a project that has nothing else."""

import importlib.util
import os
import platform
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import cache, processes
from .request import UsageError

_GENERATORS = {"cuda": ["extattn_gpu_generator"], "hexagon": ["extattn_fixed_point_generator"]}
_CPU_GENERATORS = ["extattn_generator"]
_CROSS_TOOLCHAINS = {"neon": "aarch64-linux-gnu.cmake", "hexagon": "hexagon-linux.cmake"}


class BuildError(Exception):
    """With the build's output."""


def _folder_of(package: str) -> Path:
    found = importlib.util.find_spec(package)
    if found is None or not found.submodule_search_locations:
        raise ModuleNotFoundError(name=package)
    return Path(found.submodule_search_locations[0])


def _program(name: str) -> str:
    """The one beside this Python comes first, since its venv may not be active."""
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise ModuleNotFoundError(name=name)
    return found


def _run(command: list[str], lock: int, seconds: float | None = None) -> None:
    with cache.cores(alone=False) as cores:
        done = processes.run(command, seconds=seconds, holding=[lock, cores])
    if done.returncode == 0:
        return
    output = (done.stdout + done.stderr).decode(errors="replace")
    # CMake wraps a message's lines.
    if refusal := re.search(r"\(message\):\n  extattn:\s+(.*?)\n+\S", output, re.DOTALL):
        raise UsageError(" ".join(refusal[1].split()))
    raise BuildError(output.strip())


def _configure(source: Path, build: Path, lock: int, settings: dict[str, object]) -> None:
    settings = settings | {
        "CMAKE_MAKE_PROGRAM": _program("ninja"),
        "CMAKE_PREFIX_PATH": _folder_of("halide").parent,
    }
    command = [_program("cmake"), "-S", str(source), "-B", str(build), "-GNinja"]
    # One that was cut short may have kept half of what it found.
    if not (build / "build.ninja").exists():
        command.append("--fresh")
    _run([*command, *(f"-D{name}={value}" for name, value in settings.items())], lock)


def _generators_folder() -> Path:
    given = os.environ.get("EXTATTN_GENERATORS_DIR")
    return Path(given).resolve() if given else cache.folder("generators", _folder_of("halide"))


def _build_generators(programs: list[str]) -> None:
    if os.environ.get("EXTATTN_GENERATORS_DIR"):
        return
    build = _generators_folder()
    with cache.locked(build) as lock:
        if not all((build / program).exists() for program in programs):
            print("Building the kernel compiler. It takes a few minutes, once", file=sys.stderr)
            _configure(cache.SOURCES / "cmake/host_generators", build, lock, {})
        _run([_program("ninja"), "-C", str(build), *programs], lock)


def cross_settings(targets: Sequence[str], toolchain: Path | None) -> dict[str, object]:
    if toolchain is not None:
        if not toolchain.is_file():
            raise UsageError(f"there is no toolchain file {toolchain}")
        return {"CMAKE_TOOLCHAIN_FILE": toolchain.resolve()}
    target = targets[0] if len(targets) == 1 else ""
    if target not in _CROSS_TOOLCHAINS or (target, platform.machine()) == ("neon", "aarch64"):
        return {}
    settings: dict[str, object] = {
        "CMAKE_TOOLCHAIN_FILE": cache.SOURCES / "cmake/toolchains" / _CROSS_TOOLCHAINS[target]
    }
    if target == "hexagon":
        if importlib.util.find_spec("ziglang") is None:
            raise UsageError("target hexagon needs --toolchain, or: pip install ziglang")
        settings["ZIG"] = _folder_of("ziglang") / "zig"
        settings["CMAKE_TRY_COMPILE_PLATFORM_VARIABLES"] = "ZIG"
    return settings


@dataclass
class Project:
    folder: Path
    lock: int
    settings: dict[str, object]
    unbuilt_generators: list[str]

    def configure(self, request: Sequence[str]) -> None:
        """Takes the arguments of extattn_add_operator()."""
        for word in request:
            if not word or re.search(r"[;\[\]\\\n]", word):
                raise UsageError(f"CMake cannot take the argument {word!r}")
        settings = self.settings | {"EXTATTN_REQUEST": ";".join(request)}
        _configure(cache.SOURCES / "cmake/operator/project", self.folder, self.lock, settings)

    def build(self, seconds: float | None = None) -> None:
        # Not before now, so that a request is refused at once.
        if self.unbuilt_generators:
            _build_generators(self.unbuilt_generators)
            self.unbuilt_generators = []
        _run([_program("ninja"), "-C", str(self.folder)], self.lock, seconds)


@contextmanager
def project(name: str, targets: Sequence[str], settings: dict[str, object]) -> Iterator[Project]:
    """It starts from the last build of this name, so only what has changed is compiled."""
    settings = settings | {
        "CMAKE_BUILD_TYPE": "Release",
        "EXTATTN_GENERATORS_DIR": _generators_folder(),
    }
    generators = _GENERATORS.get(targets[0] if targets else "", _CPU_GENERATORS)
    with cache.free_folder(name, settings, _folder_of("halide")) as (folder, lock):
        yield Project(folder, lock, settings, generators)
