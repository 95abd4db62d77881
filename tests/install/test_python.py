"""Each way to install the Python package, into a fresh venv outside the checkout."""

import json
import os
import re
import sys
import tarfile
import venv
from pathlib import Path

import numpy as np
import pytest
from installing import BUILT_GENERATORS, QUICK_BUILD, run
from PIL import Image

from paths import CAT
from programs import assert_numpy_example_runs

CLASSIFY = """
import extattn, numpy, sys
print(extattn.Classifier()(numpy.load(sys.argv[1]), top=1)[0].label)
"""


def install(requirement, folder):
    venv.create(folder, with_pip=True)
    python = folder / "bin/python"
    run(python, "-m", "pip", "install", "--no-compile", requirement)
    return python


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the sdist alone, as pip would build it, but with the checkout's generators."""
    folder = tmp_path_factory.mktemp("dist")
    options = {"CMAKE_ARGS": " ".join([*QUICK_BUILD, BUILT_GENERATORS])}
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder, env=options)
    assert len(list(folder.glob("extattn-*.tar.gz"))) == 1
    (found,) = folder.glob("extattn-*.whl")
    return found


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture(scope="module")
def package(python):
    (folder,) = python.parents[1].glob("lib/python*/site-packages/extattn")
    return folder


def assert_classifies(python, folder):
    np.save(folder / "cat.npy", Image.open(CAT).convert("RGB"))
    assert run(python, "-c", CLASSIFY, "cat.npy", cwd=folder) == "Egyptian cat\n"


def test_the_wheel_classifies_with_the_model_inside(python, tmp_path):
    assert_classifies(python, tmp_path)


def test_the_sdist_has_the_generators_sources(repository, wheel):
    (sdist,) = wheel.parent.glob("extattn-*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    needed = {*run("git", "ls-files", "generators", "cmake", cwd=repository).split()}
    assert "generators/kernels/cpu/network.cpp" in needed
    assert needed <= held


def test_pip_takes_it_from_git(repository, wheel):
    """It stops short of the build, which the wheel has had from fewer of the same files."""
    options = "--dry-run", "--no-deps", "--quiet", "--report=-"
    report = run(sys.executable, "-m", "pip", "install", *options, f"git+{repository.as_uri()}")
    (found,) = json.loads(report)["install"]
    assert wheel.name.startswith("{name}-{version}-".format(**found["metadata"]))


def test_the_example_runs(python, tmp_path):
    assert_numpy_example_runs(python=python, cwd=tmp_path)


def test_it_needs_only_numpy(python):
    installed = json.loads(run(python, "-m", "pip", "list", "--format=json"))
    assert {each["name"] for each in installed} - {"pip", "setuptools"} == {"extattn", "numpy"}


def test_it_carries_every_library_but_the_toolchains(package):
    (extension,) = package.glob("_native*.so")
    found = dict(re.findall(r"(lib[\w+]+)\.so\S* => (\S+)", run("ldd", extension)))
    assert set(found) <= {"libc", "libm", "libpthread", "libdl", "libgcc_s", "libstdc++"}


def test_it_carries_the_plugins(python, package, tmp_path):
    program = "import extattn.onnx; print(extattn.onnx.library_path())"
    library = run(python, "-c", program, cwd=tmp_path).strip()
    assert Path(library).is_relative_to(package)
    assert "RegisterCustomOps" in run("nm", "--dynamic", library)
    assert (package / "sources/plugins/openvino.cpp").is_file()


def test_it_has_the_librarys_version(python, wheel, tmp_path):
    version = run(python, "-c", "import extattn; print(extattn.__version__)", cwd=tmp_path)
    assert version.strip() == wheel.name.split("-")[1]


def test_it_ships_types_tools_and_licences(python, package, tmp_path):
    for name in ("py.typed", "_native.pyi", "torch/modules.py", "train/command.py"):
        assert (package / name).is_file()
    assert "train" in run(python, "-m", "extattn", "--help", cwd=tmp_path)
    licences = {path.name for path in package.parent.glob("extattn-*.dist-info/licenses/*")}
    assert licences == {"LICENSE", "THIRD_PARTY_NOTICES.md"}


def test_the_tools_tune_and_generate_from_the_wheel(wheel, tmp_path):
    python = install(f"{wheel}[tune]", tmp_path / "venv")
    # The venv is not active, and the checkout's tools are not at hand.
    options = {"cwd": tmp_path, "env": {"XDG_CACHE_HOME": str(tmp_path), "PATH": os.defpath}}
    shape = ["--tokens", 20, "--channels", 8, "--slots", 4]
    tune = ["tune", *shape, "--trials", 2, "--no-baselines", "--out", "tuned"]
    schedule = run(python, "-m", "extattn", *tune, **options).strip()
    run(python, "-m", "extattn", "generate", "mine", *shape, "--schedule", schedule, **options)
    assert "mine_create" in run("nm", tmp_path / "libmine.a")
