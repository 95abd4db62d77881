"""bench/report, and the benchmarks' side of what the report reads."""

import re
import subprocess

import pytest
from inputs import csv_rows, results, timed

from extattn.report.readers import read_all
from extattn.report.sections import roofline, scaling
from paths import BIN, ROOT
from published import docs
from suite import steps
from suite.__main__ import gather, main


def test_the_benchmarks_supply_the_roofline_and_the_scaling(tmp_path):
    out = tmp_path / "x86.json"
    chosen = "baseline/threads:1/vit-tiny|/N:64/|copy/bytes:250000/"
    options = [f"--benchmark_filter={chosen}", "--benchmark_min_time=0.001"]
    subprocess.run([BIN / "extattn_bench", *options, f"--benchmark_out={out}"], check=True)
    (run,) = read_all([out])
    workload, copy = roofline.select(run)
    assert workload.facts["flops"] == 4 * 197 * 192 * 64
    assert workload.facts["bytes"] == 8 * 197 * 192
    assert copy.facts["bytes"] == 250_000
    for metric in ("time", "memory"):
        assert scaling.table(scaling.selector(metric)(run)).headings == ["N", "EA", "SA", "hybrid"]


def test_the_command_gathers_and_reports(tmp_path):
    extra = results(tmp_path / "tuned.json", timed("mine", [1]))
    chosen = ["--only", "sizes", "--only", "x86-classifier"]
    subprocess.run([ROOT / "bench/report", *chosen, "--out", tmp_path, extra], check=True)
    (size,) = csv_rows(tmp_path, name="libextattn_avx2.a")
    assert float(size["value"]) == (BIN.parent / "lib/libextattn_avx2.a").stat().st_size
    assert csv_rows(tmp_path, name="cifar10-model", target="baseline", repeats="5")
    assert csv_rows(tmp_path, name="mine")


def test_a_failed_step_keeps_its_earlier_results_and_stops_no_other(tmp_path, capsys):
    def fail(out):
        out.write_text("half")
        raise subprocess.CalledProcessError(1, "step")

    (tmp_path / "a.json").write_text("earlier")
    assert gather({"a": fail, "b": lambda out: out.write_text("new")}, tmp_path) == ["a"]
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "a.json": "earlier",
        "b.json": "new",
    }
    assert re.findall(r"(\w) took \d+ s$", capsys.readouterr().err, re.M) == ["a", "b"]


def test_a_step_makes_each_published_file(tmp_path):
    everywhere = dict.fromkeys(("avx512", "avx2", "baseline"), True)
    made = steps.available(everywhere, tmp_path, None).keys()
    assert {path.stem for path in docs.RESULTS.glob("*.json")} <= made
    without_photos = steps.available(everywhere, None, None).keys()
    assert made - without_photos == {"cnns-agreement", "vits-agreement"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [(["--only", "vits-agreement"], "need --photos"), (["--photos", "absent"], "not a folder")],
)
def test_a_step_without_its_photos_is_refused(capsys, arguments, reason):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert reason in capsys.readouterr().err
