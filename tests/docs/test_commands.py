"""The commands that are not run, in blocks or in prose, name only what exists."""

import argparse
import importlib
import json
import re
import runpy
import shlex
import sys

import pytest
import tomllib
from blocks import MANUAL, blocks_of, tokens_of

from extattn.__main__ import TOOLS
from paths import ROOT

# bench/model reads its two arguments in the shell, as it starts to build.
BENCHMARK = r"^(?:\w+=\w+ )?bench/(?!model)(\w+)($| .+)"


def commands(pattern):
    """A parameter for each that matches: the match's groups."""
    found = {}
    for page in MANUAL:
        lines = [token.content for token in tokens_of(page) if token.type == "code_inline"]
        for block in blocks_of(page):
            if block.marked("not run"):
                lines += [line.partition(" #")[0].strip() for line in block.text.splitlines()]
        for match in filter(None, (re.search(pattern, line) for line in lines)):
            found[match[0]] = pytest.param(*match.groups(), id=match[0])
    assert found, pattern
    return list(found.values())


class ParsedError(BaseException):
    """Stops a program once it has accepted its arguments."""


def stopping_after(parse):
    def parse_and_stop(*arguments):
        parse(*arguments)
        raise ParsedError

    return parse_and_stop


@pytest.fixture
def _only_parsing(monkeypatch, tmp_path):
    for name in ("parse_args", "parse_intermixed_args"):
        parse = getattr(argparse.ArgumentParser, name)
        monkeypatch.setattr(argparse.ArgumentParser, name, stopping_after(parse))
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)


def run_module(monkeypatch, module, arguments):
    monkeypatch.setattr(sys, "argv", [module, *shlex.split(arguments)])
    runpy.run_module(module, run_name="__main__")


@pytest.mark.usefixtures("_only_parsing")
@pytest.mark.parametrize(("tool", "arguments"), commands(r"python -m extattn (\S+) (.+)"))
def test_a_python_tool_takes_its_arguments(tool, arguments):
    with pytest.raises(ParsedError):
        importlib.import_module(TOOLS[tool][0]).main(shlex.split(arguments))


@pytest.mark.usefixtures("_only_parsing")
@pytest.mark.parametrize("arguments", commands(r"python -m models\.recipe (.+)"))
def test_the_recipe_takes_its_arguments(monkeypatch, arguments):
    with pytest.raises(ParsedError):
        run_module(monkeypatch, "models.recipe", arguments)


@pytest.mark.usefixtures("_only_parsing")
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(("name", "arguments"), commands(BENCHMARK))
def test_a_benchmark_takes_its_arguments(monkeypatch, name, arguments):
    script = (ROOT / "bench" / name).read_text()
    (module,) = re.findall(r'(?:run_module|-m) (\S+) "\$@"', script)
    with pytest.raises(ParsedError):
        run_module(monkeypatch, module, arguments)


@pytest.mark.parametrize(("name", "arguments"), commands(r"^extattn (\w+)(.*)"))
def test_the_command_has_the_options(extattn, name, arguments):
    usage = extattn(name, "--help").stdout
    assert f"extattn {name}" in usage
    assert {*re.findall(r"--[\w-]+", arguments)} <= {*re.findall(r"--[\w-]+", usage)}


@pytest.mark.parametrize("extras", commands(r'"\.\[(.+)\]"'))
def test_an_extra_exists(extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {*extras.split(",")} <= project["optional-dependencies"].keys()


@pytest.mark.parametrize("name", commands(r"--preset (\S+)"))
def test_a_preset_exists(name):
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    assert name in {preset["name"] for preset in presets}


def test_every_test_group_is_listed_and_no_other():
    listed = {parameter.values[0] for parameter in commands(r"^\./test (\w+)")}
    assert listed | {"main"} == {path.stem for path in ROOT.glob("scripts/groups/*.sh")}
