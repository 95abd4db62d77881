"""A run that is interrupted, or that runs out of memory."""

import json
import re
import resource
import select
import signal
import subprocess
import time

import pytest
from PIL import Image

import small_models
from paths import BIN, CAT

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def start(number, *arguments, disposition=signal.SIG_DFL):
    """The command, once it has printed something."""
    process = subprocess.Popen(
        [BIN / "extattn", "classify", *map(str, arguments), "--json"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, disposition),
    )
    assert select.select([process.stdout], [], [], 60)[0]
    return process


def whole_lines(process, status):
    output, _ = process.communicate(timeout=60)
    assert (process.returncode, output[-1:]) == (status, b"\n")
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("number", SIGNALS)
def test_an_interrupt_leaves_whole_lines_and_whole_sheets(tmp_path, number):
    process = start(number, *[CAT] * 1000, "--maps", tmp_path)
    # The worst moment is while a sheet is being written.
    give_up = time.monotonic() + 1
    while time.monotonic() < give_up and not any(tmp_path.glob(".*")):
        pass
    process.send_signal(number)
    assert whole_lines(process, -number)
    for path in tmp_path.iterdir():
        assert re.fullmatch(r"\d+-cat\.block\d\.top\.png", path.name)
        Image.open(path).verify()


def test_an_interrupt_waits_for_a_line_longer_than_the_pipe(tmp_path):
    labels = [f"class {i}" for i in range(5000)]
    model, _ = small_models.make(tmp_path, small_models.describe([]) | {"labels": labels})
    process = start(signal.SIGINT, *[CAT] * 9, "--model", model, "--top", 5000)
    process.send_signal(signal.SIGINT)
    assert [len(line["top"]) for line in whole_lines(process, -signal.SIGINT)] == [5000]


def test_a_reader_who_has_paused_does_not_hold_an_interrupt_back():
    process = start(signal.SIGINT, *[CAT] * 2000)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    process.wait(60)
    assert whole_lines(process, -signal.SIGINT)


def test_under_nohup_a_hangup_changes_nothing():
    process = start(signal.SIGHUP, *[CAT] * 100, disposition=signal.SIG_IGN)
    process.send_signal(signal.SIGHUP)
    assert len(whole_lines(process, 0)) == 100


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
def test_running_out_of_memory_is_said_plainly(extattn, tmp_path, kind):
    photo, maps = tmp_path / "photo", tmp_path / "maps"
    Image.new("RGB", (3000, 2000), "grey").save(photo, kind, progressive=True, method=0)
    failures = 0
    for megabytes in range(4, 1000, 3):
        result = extattn(
            *("classify", photo, "--maps", maps, "--json"),
            preexec_fn=lambda most=megabytes << 20: resource.setrlimit(
                resource.RLIMIT_AS, (most, most)
            ),
        )
        if result.status == 0:
            break
        # At first the system cannot even load the program.
        if failures or result.stderr.startswith("extattn: "):
            failures += 1
            assert result.status == 1
            assert re.fullmatch(r"extattn: (/\S+: )?out of memory\n", result.stderr)
            assert [line["error"] for line in result.lines] in ([], ["out of memory"])
    assert (result.status, failures > 2, list(maps.glob(".*"))) == (0, True, [])
