"""Build the extension that runs extattn's node in the installed OpenVINO, and print its path."""

import argparse
import os
import shlex
import sys
from importlib import metadata
from pathlib import Path

from .generate import cache, processes
from .onnx import library_path

__all__ = ["extension_path"]


def _folder_of_openvino() -> Path:
    import openvino

    return Path(openvino.__file__).parent


def _place() -> Path:
    """OpenVINO's libraries are versioned, so each installation needs its own."""
    home, library = _folder_of_openvino(), Path(library_path())
    changed = [
        each.stat().st_mtime_ns for each in (library, *(cache.SOURCES / "plugins").iterdir())
    ]
    versions = metadata.version("openvino"), library, max(changed)
    return cache.folder("openvino", home, versions) / "libextattn_openvino.so"


def _build(path: Path) -> None:
    home, kernels, sources = _folder_of_openvino(), Path(library_path()), cache.SOURCES
    names = ("libopenvino.so*", "libopenvino_onnx_frontend.so*", "libtbb.so*")
    libraries = [kernels, *(min((home / "libs").glob(name)) for name in names)]
    unfinished = path.with_suffix(".part")
    command: list[str | Path] = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++23", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete"),
        *("-DIMPLEMENT_OPENVINO_EXTENSION_API", "-isystem", home / "include"),
        *("-I", sources, "-I", sources / "runtime/include"),
        *(sources / "plugins" / name for name in ("node.cpp", "openvino.cpp")),
        *libraries,
        *(word for each in libraries[:2] for word in ("-Xlinker", f"-rpath={each.parent}")),
        *("-o", unfinished),
    ]
    path.parent.mkdir(exist_ok=True)
    done = processes.run(command)
    if done.returncode != 0:
        raise RuntimeError(
            f"the extension did not compile:\n{done.stderr.decode(errors='replace')}"
        )
    unfinished.replace(path)


def extension_path() -> str:
    """The library to give to `Core.add_extension`. The first call compiles it."""
    path = _place()
    if not path.is_file():
        with cache.locked(path.parent):
            if not path.is_file():
                _build(path)
    return str(path)


def main(argv: list[str]) -> int:
    argparse.ArgumentParser("python -m extattn build-openvino", description=__doc__).parse_args(
        argv
    )
    try:
        print(extension_path())
    except (OSError, RuntimeError) as error:
        print(f"extattn build-openvino: {error}", file=sys.stderr)
        return 1
    return 0
