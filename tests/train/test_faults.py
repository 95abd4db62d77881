"""A full disk or a kill during a write leaves earlier files whole."""

import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from tools import call, refusal

from ea_study import command as study
from ea_study.records import Records
from extattn.train import command, convert, evaluate
from paths import ROOT
from programs import FROM_CHECKOUT

EARLIER = b'{"earlier": true}\n'


@contextmanager
def room_for(size):
    """As on a full disk, a write stores what fits and then fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def full_disk_at(monkeypatch):
    def arrange(owner, name):
        write = getattr(owner, name)

        def without_room(*arguments):
            with room_for(len(EARLIER) + 10):
                write(*arguments)

        monkeypatch.setattr(owner, name, without_room)

    return arrange


@pytest.mark.parametrize("tool", [command, convert])
def test_a_full_disk_keeps_the_earlier_model_and_the_training(
    colours, tmp_path, small_model, capsys, monkeypatch, full_disk_at, tool
):
    out = tmp_path / "out"
    out.write_bytes(EARLIER)
    start = ("--model", small_model("ViT")) if tool is convert else ()
    arguments = (colours, *start, "--blocks", 1, "--epochs", 1, "--out", out)
    monkeypatch.setattr(convert.timing, "find_program", lambda: None)
    save = tool.model_file.save
    full_disk_at(tool.model_file, "save")
    status, message = refusal(capsys, tool, *arguments)
    assert (status, f"cannot write {out}: " in message) == (1, True)
    assert out.read_bytes() == EARLIER
    assert not list(tmp_path.glob(".*"))

    monkeypatch.setattr(tool.model_file, "save", save)
    call(tool, *arguments)
    assert "epoch" not in "".join(capsys.readouterr())
    assert tool.model_file.load(out).labels


def test_a_full_disk_keeps_the_earlier_checkpoint(colours, tmp_path, capsys, full_disk_at):
    arguments = (colours, "--blocks", 1, "--epochs", 1, "--out", tmp_path / "out")
    full_disk_at(command.model_file, "save")
    refusal(capsys, command, *arguments)
    before = contents(tmp_path)
    full_disk_at(command.Checkpoint, "save")
    assert f"cannot write {tmp_path}/out.checkpoint: " in refusal(capsys, command, *arguments)[1]
    assert contents(tmp_path) == before


def test_no_room_for_the_pixels_is_an_error(colours, tmp_path, capsys, full_disk_at):
    full_disk_at(command, "load_classes")
    status, message = refusal(capsys, command, colours, "--out", tmp_path / "out")
    assert (status, "TMPDIR" in message) == (1, True)


def test_a_full_disk_keeps_the_studys_data(colours, tmp_path, capsys, monkeypatch, full_disk_at):
    data = tmp_path / "data"
    data.write_bytes(EARLIER)
    monkeypatch.setattr(study, "clean_commit", lambda outputs: "abc1234")
    full_disk_at(Records, "add")
    folders = ("--train", colours, "--test", colours, "--transfer", colours)
    status, message = refusal(capsys, study, "--data", data, "--page", tmp_path / "page", *folders)
    assert (status, f"cannot write {data}: " in message) == (1, True)
    assert contents(tmp_path) == {"data": EARLIER}


# SIGXFSZ ends a process in the middle of a write, with no chance to tidy up.
KILLED_WHILE_WRITING = """
import os, resource, signal, sys
from pathlib import Path
sys.path.append(sys.argv[1])
from ea_study.records import Records
from extattn.train import checkpoint, config, model_file, network

model = network.Classifier(config.Architecture(), config.Preprocessing(), ["a", "b"])
saved = checkpoint.Checkpoint(Path("absent"), {})
saved.path = Path("checkpoint")
for write in (
    lambda: model_file.save(model, Path("model")),
    lambda: saved.save({}),
    lambda: Records(Path("data")).add({"new": "x" * 100}),
):
    if not os.fork():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (30, 30))
        write()
        sys.exit()
    print(os.WTERMSIG(os.wait()[1]), flush=True)
"""


def test_a_kill_during_a_write_leaves_earlier_files_whole(tmp_path):
    earlier = dict.fromkeys(("model", "checkpoint", "data"), EARLIER)
    for name, content in earlier.items():
        (tmp_path / name).write_bytes(content)
    printed = subprocess.check_output(
        [sys.executable, "-c", KILLED_WHILE_WRITING, ROOT / "bench"],
        cwd=tmp_path,
        env=FROM_CHECKOUT | {"OMP_NUM_THREADS": "1"},
        text=True,
    )
    assert printed.split() == [str(signal.SIGXFSZ.value)] * 3
    assert contents(tmp_path).items() >= earlier.items()


TERMINATED_WHILE_WRITING = """
import os, runpy, signal
from pathlib import Path
from extattn.train import evaluate, files

os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
evaluate.main = lambda _: files.write_whole(Path("model"), b"new")
runpy.run_module("extattn", run_name="__main__")
"""


def test_sigterm_during_a_write_leaves_no_unfinished_file(tmp_path):
    (tmp_path / "model").write_bytes(EARLIER)
    program = [sys.executable, "-c", TERMINATED_WHILE_WRITING, "evaluate"]
    result = subprocess.run(program, cwd=tmp_path, env=FROM_CHECKOUT, capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")
    assert contents(tmp_path) == {"model": EARLIER}


def test_running_out_of_memory_is_said_plainly(colours, small_model, capsys, monkeypatch):
    monkeypatch.setattr(evaluate, "outputs_of", lambda *_: torch.empty(2**50))
    folder = colours.rename(colours.with_name("a")).parent
    status, message = refusal(capsys, evaluate, folder, "--model", small_model("ViT"))
    assert (status, "out of memory" in message, "Allocator" in message) == (1, True, False)
