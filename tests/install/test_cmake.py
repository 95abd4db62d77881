"""Each way for a C or C++ application to get the library."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from installing import BUILT_GENERATORS, QUICK_BUILD, assert_classifies, build_project, run

from paths import BIN, CAT, ROOT

HEADER = "include/extattn/extattn.h"
MODEL = "share/extattn/imagenet.safetensors"


def pkg_config(prefix, *arguments):
    (folder,) = prefix.glob("lib*/pkgconfig")
    return shlex.split(run("pkg-config", *arguments, "extattn", env={"PKG_CONFIG_PATH": folder}))


def assert_a_c_project_works(prefix, folder):
    build = build_project("c_project", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    model = Path((build / "model.txt").read_text())
    assert model.samefile(prefix / MODEL)
    assert_classifies(build / "with_extattn", model)
    assert_classifies(build / "with_shared", model)


def test_run_builds_all_that_is_installed_and_every_generator():
    build = BIN.parent
    (target,) = re.findall(r"^build_target (\w+)$", (ROOT / "run").read_text(), re.M)

    def ninja_tool(*arguments):
        return run("ninja", "-C", build, "-t", *arguments)

    outputs = re.findall(r"^(.+): (?!RERUN_CMAKE|phony)\w+$", ninja_tool("targets", "all"), re.M)
    rules = (build / "cmake_install.cmake").read_text()
    wanted = {
        name for name in outputs if f'"{build / name}"' in rules or name.endswith("_generator")
    }
    assert {"lib/libextattn.a", "bin/extattn_fixed_point_generator"} <= wanted
    commands = {*ninja_tool("commands", target).splitlines()}
    assert [
        name for name in wanted if ninja_tool("commands", "-s", name).strip() not in commands
    ] == []


def test_a_c_project_finds_it(prefix, tmp_path):
    assert_a_c_project_works(prefix, tmp_path)


def test_a_cpp_project_finds_it(prefix, tmp_path):
    build = build_project("cpp_project", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert_classifies(build / "classify", prefix / MODEL)
    assert "middle token: 1.0000" in run(build / "attend")


def test_it_stands_in_for_an_earlier_version_but_not_a_later_one(prefix, tmp_path):
    build_project("c_project", tmp_path / "a", f"-DCMAKE_PREFIX_PATH={prefix}", "-DWANTED=0.2")
    with pytest.raises(AssertionError, match="compatible with requested version"):
        build_project("c_project", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}", "-DWANTED=0.99")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_gives_what_a_link_needs(prefix, tmp_path, static):
    flags = pkg_config(prefix, "--cflags", "--libs", *["--static"] * static)
    if static:
        flags[flags.index("-lextattn")] = "-l:libextattn.a"
    run("cc", ROOT / "examples/classify_pixels.c", *flags, "-o", tmp_path / "app")
    (libraries,) = pkg_config(prefix, "--variable=libdir")
    (model,) = pkg_config(prefix, "--variable=default_model")
    assert_classifies(tmp_path / "app", model, env={} if static else {"LD_LIBRARY_PATH": libraries})


def test_the_cpack_archive_works_where_it_is_unpacked(tmp_path):
    run("cpack", "--config", BIN.parent / "CPackConfig.cmake", "-B", tmp_path)
    (archive,) = tmp_path.glob("extattn-*.tar.gz")
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    assert_a_c_project_works(prefix, tmp_path)
    assert {"LICENSE", "THIRD_PARTY_NOTICES.md"} <= {path.name for path in prefix.rglob("*")}


def test_fetch_content_builds_it_from_git(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    options = f"-DURL={repository.as_uri()}", *QUICK_BUILD, BUILT_GENERATORS
    build = build_project("fetching_project", tmp_path, *options)
    assert_classifies(build / "classify", (build / "model.txt").read_text())


def test_the_installed_command_uses_the_installed_model(prefix, tmp_path):
    assert " cat " in run(prefix / "bin/extattn", "classify", CAT, cwd=tmp_path)
    shutil.copytree(prefix / "bin", tmp_path / "bin")
    with pytest.raises(AssertionError, match=re.escape(str(tmp_path / MODEL))):
        run(tmp_path / "bin/extattn", "classify", CAT)


def test_nothing_installed_points_into_the_checkout(prefix):
    for path in [*prefix.glob("lib*/**/*.cmake"), *prefix.rglob("*.pc")]:
        assert str(ROOT) not in path.read_text()


def test_every_part_has_one_version(prefix):
    (version,) = pkg_config(prefix, "--modversion")
    macros = dict(re.findall(r"VERSION_(\w+) (\d+)", run("cc", "-E", "-dM", prefix / HEADER)))
    assert "{MAJOR}.{MINOR}.{PATCH}".format(**macros) == version
    assert json.loads(run(prefix / "bin/extattn", "info", "--json"))["version"] == version
    assert re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0] == version
