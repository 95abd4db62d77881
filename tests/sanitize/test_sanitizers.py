"""A clean run proves something only if a fault in a kernel would have been seen."""

import json
import re
import subprocess

import pytest

from paths import CAT, ROOT

BUILD = ROOT / "build"


@pytest.mark.parametrize(
    ("preset", "fault", "report"),
    [("asan", "overflow", "heap-buffer-overflow"), ("tsan", "race", "data race")],
)
def test_a_fault_inside_a_kernel_is_reported(preset, fault, report):
    result = subprocess.run([BUILD / preset / "bin/misuse", fault], capture_output=True, text=True)
    assert result.returncode != 0
    assert report in result.stderr
    assert re.search(r"#0 .*extattn_\w+_(avx512|avx2|baseline)", result.stderr), result.stderr


@pytest.mark.parametrize("images", [1, 3])
def test_the_commands_threads_do_not_race(images):
    command = [BUILD / "tsan/bin/extattn", "classify", *[CAT] * images, "--threads", "2", "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    labels = [json.loads(line)["top"][0]["label"] for line in result.stdout.splitlines()]
    assert labels == ["Egyptian cat"] * images
