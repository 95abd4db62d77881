import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from inputs import AWKWARD_NAMES, FIXTURES, csv_rows, results, timed
from markdown_it import MarkdownIt

from extattn.report.results import Figure, Study, Trial
from paths import ROOT


def gains(folder):
    rows = csv_rows(folder, unit="ratio")
    return {(row["precision"], row["against"]): float(row["value"]) for row in rows}


def test_a_peer_counts_at_the_same_precision_or_a_wider_one(report, tmp_path):
    results(
        tmp_path / "a.json",
        timed("w", [10]),
        timed("w", [4], precision="int8"),
        timed("w", [30], "wide"),
        timed("w", [8], "narrow", precision="bf16"),
    )
    report(tmp_path, "--out", tmp_path)
    assert gains(tmp_path) == {
        ("f32", "wide f32"): 3,
        ("int8", "wide f32"): 7.5,
        ("int8", "narrow bf16"): 2,
    }
    assert "3.00x faster in f32, 2.00x faster in int8" in (tmp_path / "report.md").read_text()


def test_no_ratio_is_taken_between_machines(report, tmp_path):
    results(tmp_path / "a.json", timed("w", [10]), machine="one")
    results(tmp_path / "b.json", timed("w", [30], "peer"), machine="two")
    report(tmp_path, "--out", tmp_path)
    assert [row["machine"] for row in csv_rows(tmp_path)] == ["one", "two"]
    assert gains(tmp_path) == {}


def test_a_figure_has_its_spread_machine_commit_and_kind(report, tmp_path):
    results(tmp_path / "a.json", timed("w", [90, 95, 100, 105, 900]))
    report(tmp_path, "--out", tmp_path)
    (row,) = csv_rows(tmp_path, kind="measured", machine="one", commit="0123abc", repeats="5")
    assert [float(row[k]) for k in ("lower_quartile", "value", "upper_quartile")] == [95, 100, 105]
    text = (tmp_path / "report.md").read_text()
    assert "**measured** · one · commit 0123abc · date 2027-01-01 · 5 repeats" in text
    assert "| w | 100 ±5% |" in text


def test_the_roofline_and_the_growth_are_right(report, tmp_path):
    work = {"flops": 1e6, "bytes": 1e4, "core_peak": 100}
    results(
        tmp_path / "a.json",
        timed("w", [10], threads=2, facts=work),
        timed("copy/bytes:1000000", [20], threads=2, facts={"bytes": 1e6}),
        *(timed(f"scaling/SA/N:{n}", [n * n]) for n in (1000, 10, 100)),
    )
    report(tmp_path, "--out", tmp_path)
    text = (tmp_path / "report.md").read_text()
    assert "| w | 50% |" in text
    assert "| 1 MB | 50 |" in text
    assert "power 2.00 for SA" in text
    assert "## Memory" not in text
    assert "these sections: Whole models; Single layers; Training steps;" in text


def test_the_tuner_and_the_emulator_are_set_against_their_rivals(of_fixtures):
    text = (of_fixtures / "report.md").read_text()
    assert "2 ok, 1 crashed, 1 wrong." in text
    assert "The winner is tuned: 1.25x faster than default, 3.00x faster than Adams2019." in text
    assert "40.00x fewer packets than scalar" in text


def test_names_stay_text_in_markdown(of_awkward_names):
    tokens = MarkdownIt("gfm-like").parse((of_awkward_names / "report.md").read_text())
    inline = [token.children for token in tokens if token.type == "inline"]
    kinds = {token.type for token in tokens} | {c.type for children in inline for c in children}
    assert not kinds & {"html_block", "html_inline", "link_open", "image", "code_inline"}
    assert not kinds & {"em_open", "s_open", "bullet_list_open"}
    texts = {"".join(child.content for child in children) for children in inline}
    assert {name.strip() for name in AWKWARD_NAMES} <= texts


def test_names_stay_text_in_a_spreadsheet(of_awkward_names):
    cells = {cell for row in csv_rows(of_awkward_names) for cell in row.values()}
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert set(AWKWARD_NAMES) <= {cell.removeprefix("'") for cell in cells}


def test_a_control_character_is_shown_as_its_code(report, tmp_path):
    report(results(tmp_path / "a.json", timed("a\n=b\x1b", [1])), "--out", tmp_path)
    assert [row["name"] for row in csv_rows(tmp_path)] == ["a\\n=b\\x1b"]


def test_extreme_and_empty_results_are_drawn(report, tmp_path):
    figures = [timed(f"w{i}", [1e-30, 1e30], v) for i in range(50) for v in ("extattn", "peer")]
    figures += [Figure("registers", f"k{i}", "cuda", "compiled only", [9]) for i in range(50)]
    figures += [Figure("error", "w", "avx2", "measured", [0])]
    studies = [Study("time", "s", "avx2", "measured", t) for t in ([], [Trial("timed out")])]
    assert report(results(tmp_path / "a.json", *figures, studies=studies), "-o", tmp_path)[0] == 0
    assert "the first 40 of 50 rows" in (tmp_path / "report.html").read_text()
    assert "| w49 |" in (tmp_path / "report.md").read_text()


def test_a_failed_write_keeps_the_earlier_report(report, tmp_path, monkeypatch):
    source, page = results(tmp_path / "a.json", timed("w", [1])), tmp_path / "out/mine.html"
    assert report(source, "--out", page)[0] == 0
    earlier = page.read_text()

    def fill_the_disk(path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    status, _, error = report(source, "--out", page)
    assert (status, page.read_text()) == (2, earlier)
    assert "No space left" in error
    assert sorted(p.name for p in page.parent.iterdir()) == ["mine.csv", "mine.html", "mine.md"]


def test_it_runs_without_the_extension(tmp_path):
    shutil.copytree(
        ROOT / "python/extattn", tmp_path / "extattn", ignore=shutil.ignore_patterns("*.so")
    )
    command = [sys.executable, "-m", "extattn", "report", FIXTURES / "results-v1.json"]
    environment = os.environ | {"PYTHONPATH": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "report/report.html").exists()


@pytest.mark.parametrize("arguments", [[], ["a", "--compare", "b", "c"], ["a", "--threshold=nan"]])
def test_bad_arguments_are_refused(report, arguments):
    with pytest.raises(SystemExit, match="2"):
        report(*arguments)
