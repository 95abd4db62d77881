"""What the installed libraries bring into an application."""

import re
import sysconfig
from pathlib import Path

import pytest
from installing import build_project, run


def library(prefix, name):
    (found,) = prefix.glob(f"lib*/{name}")
    return found


@pytest.mark.parametrize(("name", "table"), [("libextattn.a", "-g"), ("libextattn.so", "-D")])
def test_it_exports_the_headers_functions_and_no_more(prefix, name, table):
    headers = "".join(path.read_text() for path in prefix.glob("include/extattn/*.h"))
    declared = set(re.findall(r"\b(extattn_\w+)\(", headers))
    assert {"extattn_run", "extattn_classify"} <= declared
    listing = run("nm", table, "--defined-only", "--portability", library(prefix, name))
    assert set(re.findall(r"^(\S+) \w ", listing, re.M)) == declared


def test_it_never_calls_halide_and_cannot_print(prefix):
    needed = run("nm", "-D", "--undefined-only", "-j", library(prefix, "libextattn.so"))
    assert "malloc" in needed or "aligned_alloc" in needed
    assert (
        re.findall(r"^(?:halide|std(?:out|err)@|puts@|_*printf|_ZSt4c(?:out|err)).*", needed, re.M)
        == []
    )


def test_the_shared_library_is_small_and_needs_no_image_library(prefix):
    shared = library(prefix, "libextattn.so")
    assert shared.stat().st_size <= 10_000_000
    needed = set(re.findall(r"NEEDED +([\w+-]+)", run("objdump", "-p", shared)))
    assert needed <= {"libstdc++", "libm", "libgcc_s", "libc", "ld-linux-x86-64"}


def test_a_second_halide_pipeline_keeps_its_runtime_and_its_error_handler(prefix, tmp_path):
    (halide,) = Path(sysconfig.get_path("platlib")).glob("halide/lib*/cmake")
    build = build_project("halide_project", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix};{halide}")
    for program in ("with_extattn", "with_shared"):
        assert run(build / program, prefix / "share/extattn/cifar10.safetensors").splitlines() == [
            "pipeline: 42",
            "extattn: 0",
            "extattn, misused: 1",
            "handler: 0",
            "pipeline, misused: -1",
            "handler: 1",
            "extattn: 0",
        ]
