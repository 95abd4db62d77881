"""Whole studies on this CPU."""

import json
import signal
import subprocess
import sys

import pytest
from tuning import NAME, SHAPE, mock_runner, schedule_in, start, stored, study_in, tune, wait_until


def test_a_study_gives_a_schedule_and_a_report(tmp_path):
    shape = SHAPE[:-1]
    done = tune(*shape, "--trials", 3, "--out", tmp_path)
    assert done.stdout == f"{tmp_path / NAME}.schedule\n"
    assert "trial 3/3" in done.stderr
    study = study_in(tmp_path)
    assert (study["metric"], study["kind"]) == ("time", "measured")
    assert [trial["state"] for trial in study["trials"]] == ["ok"] * 3
    rivals = {"default", "tuned", "tuned-2", "Adams2019", "Mullapudi2016"}
    assert {name: len(each) for name, each in study["finalists"].items()} == dict.fromkeys(
        rivals, 15
    )

    extattn = [sys.executable, "-m", "extattn"]
    subprocess.run([*extattn, "report", tmp_path, "--out", tmp_path / "report"], check=True)
    assert "Mullapudi2016" in (tmp_path / "report/report.md").read_text()
    request = ["op", *map(str, shape), "--schedule", done.stdout.strip(), "--out", tmp_path]
    subprocess.run([*extattn, "generate", *request], check=True)


def test_a_crash_a_hang_or_a_wrong_result_is_recorded_and_cannot_win(tmp_path):
    runner = mock_runner(tmp_path, programs=[100, "wrong", "crash", "hang", 50])
    tune(*SHAPE, *runner, "--trials", 5, "--out", tmp_path)
    study = study_in(tmp_path)
    outcomes = [(trial["state"], trial["value"]) for trial in study["trials"]]
    faults = [(state, None) for state in ("wrong", "crashed", "timed out")]
    assert outcomes == [("ok", 100), *faults, ("ok", 50)]
    assert study["finalists"] == {"default": [100] * 15, "tuned": [50] * 15}
    assert schedule_in(tmp_path)["parameters"] == study["trials"][4]["parameters"]


@pytest.mark.parametrize("suffix", [".json", ".schedule"])
def test_a_users_file_is_not_written_over(tmp_path, suffix):
    mine = tmp_path / f"{NAME}{suffix}"
    mine.write_text("mine")
    done = tune(*SHAPE, "--trials", 1, "--out", tmp_path, status=1)
    assert "this tool did not write it" in done.stderr
    assert mine.read_text() == "mine"


def test_the_default_stays_without_a_clear_gain(tmp_path):
    tune(*SHAPE, *mock_runner(tmp_path, programs=[100, 99]), "--trials", 2, "--out", tmp_path)
    study = study_in(tmp_path)
    assert study["winner"] == "default"
    assert schedule_in(tmp_path)["parameters"] == study["trials"][0]["parameters"]


def test_a_lost_connection_is_not_a_schedules_fault(tmp_path):
    runner = mock_runner(tmp_path, programs=[100, "lost"])
    assert (
        "Connection closed"
        in tune(*SHAPE, *runner, "--trials", 2, "--out", tmp_path, status=1).stderr
    )
    tune(*SHAPE, "--runner", "env", "--trials", 2, "--out", tmp_path)
    first, lost, again = study_in(tmp_path)["trials"]
    assert [first["state"], lost["state"], again["state"]] == ["ok", "interrupted", "ok"]
    assert lost["parameters"] == again["parameters"]


def test_a_build_has_a_time_limit(tmp_path):
    # The shipped schedule's build has none, since it includes the runtime.
    tune(*SHAPE, "--trials", 2, "--time-limit", 0.01, "--out", tmp_path)
    assert [trial["state"] for trial in study_in(tmp_path)["trials"]] == ["ok", "timed out"]


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_it_resumes(tmp_path, how, status):
    log, url = tmp_path / "log", f"sqlite:///{tmp_path}/study.db"
    worker = start(*SHAPE, "--trials", 100, "--out", tmp_path, log=log)
    wait_until(lambda: "trial 2/" in log.read_text(), worker)
    worker.send_signal(how)
    assert worker.wait(60) == status
    before = stored(url)
    assert len(before) >= 2

    done = tune(*SHAPE, "--trials", len(before) + 1, "--out", tmp_path)
    assert f"Resuming after {len(before)} trials" in done.stderr
    after = stored(url)
    assert len(after) == len(before) + 1
    assert all(after[number] == trial for number, trial in before.items())
    assert len({str(parameters) for _, parameters in after.values()}) == len(after)


@pytest.fixture
def finished(tmp_path):
    """A study's folder, and a check that it stays as it is."""
    out = tmp_path / "out"
    tune(*SHAPE, "--trials", 1, "--out", out)

    def contents():
        files = {file.name: file.read_bytes() for file in out.glob(f"{NAME}.*")}
        return files, stored(f"sqlite:///{out}/study.db")

    before = contents()
    yield out
    assert contents() == before


def test_a_study_refuses_another_cpu_or_workload(finished, tmp_path):
    more = ["--trials", 2, "--out", finished]
    done = tune(*SHAPE, *mock_runner(tmp_path, cpu="Other Lake"), *more, status=2)
    assert "has the hardware" in done.stderr
    assert "Other Lake" in done.stderr
    done = tune(*SHAPE, "--norm", "softmax", "--name", "40x12x6", *more, status=2)
    assert "has the workload" in done.stderr


WITH_A_FAULT = """
import errno, os, pathlib, resource, signal, sys
from extattn.tune import command, store

fault, ending = sys.argv[1:3]
write_text, begin = pathlib.Path.write_text, store.Store.begin

def half_written(path, text, **options):
    if f"/out/.40x12x6-baseline{ending}" not in str(path):
        return write_text(path, text, **options)
    write_text(path, text[: len(text) // 2], **options)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

def on_a_full_disk(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    return begin(*arguments)

pathlib.Path.write_text, store.Store.begin = half_written, on_a_full_disk
sys.exit(command.main(sys.argv[3:]))
"""


def test_a_full_disk_or_a_kill_leaves_earlier_files_whole(finished):
    for fault, ending, trials, status, message in [
        ("full", ".schedule", 1, 1, "No space left"),
        ("full", ".json", 1, 1, "No space left"),
        ("kill", ".schedule", 1, -9, ""),
        ("kill", ".json", 1, -9, ""),
        ("full", ".db", 2, 1, "the study's storage failed"),
    ]:
        arguments = map(str, [fault, ending, *SHAPE, "--trials", trials, "--out", finished])
        done = subprocess.run([sys.executable, "-c", WITH_A_FAULT, *arguments], capture_output=True)
        assert done.returncode == status, done.stderr
        assert message.encode() in done.stderr
        assert b"Traceback" not in done.stderr


def test_a_file_of_shapes_under_a_budget_of_time(tmp_path):
    shapes = [
        {"name": "text", "B": 2, "N": 30, "D": 16, "S": 5, "heads": 2, "head_mode": "shared"},
        {"tokens": 7, "channels": 9, "slots": 3, "out_channels": 4, "scale_by_tokens": True},
    ]
    (tmp_path / "shapes").write_text(json.dumps(shapes, indent=1), "utf-8-sig", newline="\r\n")
    options = ["--norm", "softmax_l1", "--target", "baseline", "--no-baselines", "--seconds", 0.01]
    done = tune("--shapes", tmp_path / "shapes", *options, "--out", tmp_path)
    names = ["text-baseline", "7x9x3-out_channels4-softmax_l1-scale_by_tokens-baseline"]
    assert done.stdout.splitlines() == [f"{tmp_path / name}.schedule" for name in names]
    assert schedule_in(tmp_path, names[0])["workload"]["batch"] == 2
    assert all(1 <= len(study_in(tmp_path, name)["trials"]) <= 2 for name in names)


def test_the_hybrid_is_tuned_too(tmp_path):
    form = ["--form", "hybrid", "--sa-heads", 2, "--name", "block"]
    tune(*SHAPE, *form, "--trials", 2, "--out", tmp_path)
    trials = study_in(tmp_path, "block-baseline")["trials"]
    assert [trial["state"] for trial in trials] == ["ok", "ok"]
    assert trials[0]["parameters"]["tile"] == "shipped" != trials[1]["parameters"]["tile"]


def test_a_narrow_precision_and_the_drivers_choices_are_tuned(tmp_path):
    shape = ["--tokens", 70, "--channels", 40, "--slots", 32, "--name", "op", "--no-baselines"]
    tune(*shape, "--precision", "int8", "--target", "avx2", "--trials", 2, "--out", tmp_path)
    trials = study_in(tmp_path, "op-avx2")["trials"]
    assert [trial["state"] for trial in trials] == ["ok", "ok"]
    assert {"tile", "chunk_tokens", "prefetches"} <= set(trials[0]["parameters"])


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--tokens 4 --channels 4", "a shape needs its slots"),
        ("--tokens 0 --channels 4 --slots 4", "TOKENS must be a whole number"),
        ("--tokens 100000000 --channels 64 --slots 4", "tune with fewer tokens"),
        ("--tokens 4 --channels 4 --slots 4 --trials 0", "must be above 0"),
        ("--tokens 4 --channels 4 --slots 4 --name ../up", "a name is letters"),
        (
            "--tokens 4 --channels 4 --slots 4 --storage mysql://u:secret@h/d",
            "postgresql or sqlite",
        ),
    ],
)
def test_a_bad_request_is_refused(tmp_path, arguments, reason):
    done = tune(*arguments.split(), "--target", "baseline", "--out", tmp_path, status=2)
    assert reason in done.stderr
    assert "secret" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("[{", "Expecting"),
        ("{}", "a JSON list"),
        ('[{"N": 4, "D": 4, "S": "4"}]', "slots must be of type int"),
        ('[{"N": 4, "D": 4, "S": 4, "ragged": true}]', "a shape has no 'ragged'"),
        ('[{"N": 4, "D": 4, "S": 4}, {"N": 4, "D": 4, "S": 4}]', "two shapes are called 4x4x4"),
    ],
)
def test_a_bad_file_of_shapes_is_named(tmp_path, content, reason):
    (tmp_path / "shapes.json").write_text(content)
    done = tune("--shapes", tmp_path / "shapes.json", "--out", tmp_path / "out", status=2)
    assert "shapes.json: " in done.stderr
    assert reason in done.stderr
