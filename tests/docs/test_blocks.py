"""Runs each page from top to bottom, as its reader would."""

import contextlib
import io
import re
import subprocess
from pathlib import Path

import pytest
from blocks import MANUAL, REASONS, blocks_of

from paths import ROOT

each_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)


def run_command(block, *command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{block.place}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def compile_fragment(block, *options):
    Path("fragment.inc").write_text(block.text)
    harness = Path(__file__).with_name("fragment.c.in")
    headers = ["-I.", f"-I{Path.home()}/.local/include", '-DFRAGMENT="fragment.inc"']
    run_command(block, "cc", "-Werror", *headers, "-xc", harness, "-xnone", *options)


def run(block, variables):
    """Returns what it prints."""
    if block.language == "sh":
        return run_command(block, "bash", "-euo", "pipefail", "-c", block.text)
    if block.language == "c":
        compile_fragment(block, Path.home() / ".local/lib/libextattn.a", "-lstdc++", "-lm", "-ldl")
        return run_command(block, "./a.out")
    assert block.language == "python", f"{block.place} cannot be run: see blocks.py"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(block.text, block.place, "exec"), variables)
    return printed.getvalue()


def without_numbers(text):
    return re.sub(r"\d+(\.\d+)?", "#", text)


@each_page
@pytest.mark.usefixtures("_readers_folder")
def test_its_blocks_run_and_print_what_it_shows(page):
    variables, printed = {"__name__": "__main__"}, None
    for block in blocks_of(page):
        if block.marked("not run"):
            printed = None
            if block.language == "c":
                compile_fragment(block, "-fsyntax-only")
        elif name := block.marked("file"):
            Path(name).write_text(block.text)
        elif block.language != "text":
            printed = run(block, variables)
        elif block.comment == "numbers vary":
            assert without_numbers(printed) == without_numbers(block.text), block.place
        else:
            assert printed == block.text, block.place


@each_page
def test_a_block_that_is_not_run_gives_its_reason(page):
    for block in blocks_of(page):
        reason = block.marked("not run")
        if reason and reason not in REASONS:
            other = re.fullmatch(r"see ([\w/.]+)(?:::(test_\w+))?", reason)
            assert other, f"{block.place}: see blocks.py"
            source = (ROOT / other[1]).read_text()
            assert not other[2] or f"def {other[2]}(" in source, block.place


@each_page
def test_a_saved_file_is_built(page):
    blocks = [block for block in blocks_of(page) if not block.marked("not run")]
    for index, block in enumerate(blocks):
        if name := block.marked("file"):
            use = "cmake -S ." if name == "CMakeLists.txt" else name
            assert any(use in later.text for later in blocks[index + 1 :]), block.place
