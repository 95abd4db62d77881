"""What the report says a figure is: a gain or not, a layer or a model, and the one to use."""

import pytest
from inputs import csv_rows, results, timed

from extattn.report import as_csv, as_markdown, sections
from extattn.report.metrics import METRICS
from extattn.report.readers import read_all
from extattn.report.results import TRAINING, Figure, Study

COSTS = {"time", "cycles", "packets", "size", "memory", "image_time", "load_time", "peak_memory"}


@pytest.fixture
def markdown(tmp_path):
    """Without the page, whose charts are slow to draw."""

    def render(*figures, **more):
        if figures or more:
            results(tmp_path / "a.json", *figures, **more)
        runs = read_all([tmp_path])
        (tmp_path / "report.csv").write_text(as_csv.render(runs), encoding="utf-8")
        return as_markdown.render(sections.build(runs))

    return render


def pair(metric, ours, theirs):
    values = {"extattn": ours, "peer": theirs}
    return [Figure(metric, "w", "avx2", "measured", [v], who) for who, v in values.items()]


@pytest.mark.parametrize(("times", "is_noisy"), [([10, 10.1, 10.2], False), ([7, 10, 14], True)])
def test_a_tuning_run_alone_says_what_to_do(markdown, times, is_noisy):
    study = Study("time", "s", "avx2", "measured", [], {"default": times, "tuned": [11] * 3})
    text = markdown(studies=[study])
    assert ("tune again on an idle machine" in text) == is_noisy
    assert ("there is nothing to change" in text) != is_noisy
    assert "Each row says" not in text


@pytest.mark.parametrize("metric", METRICS)
def test_only_a_cost_has_a_gain(markdown, tmp_path, metric):
    study = Study(metric, "s", "avx2", "measured", [], {"default": [0.5], "other": [0.125]})
    text = markdown(*pair(metric, 0.125, 0.5), studies=[study])
    ratios = [float(row["value"]) for row in csv_rows(tmp_path, unit="ratio")]
    assert ratios == ([4, 0.25] if metric in COSTS else [])
    assert ("4.00x" in text or "0.25x" in text) == (metric in COSTS)


def test_the_page_has_no_ratio_of_errors(report, tmp_path):
    report(results(tmp_path / "a.json", *pair("logit_error", 1e-2, 1e-4)), "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "1.0e-02" in page
    assert "gain over" not in page.lower()
    assert "0.01x" not in page


@pytest.mark.parametrize(
    ("metric", "words"), [("time", "1.25x slower"), ("memory", "1.25x more memory than peer")]
)
def test_a_loss_is_called_one(markdown, metric, words):
    assert words in markdown(*pair(metric, 10, 8))


def test_rivals_of_two_precisions_stay_apart(markdown):
    sizes = {("extattn", "int8"): 1, ("peer", "int8"): 2, ("peer", "f32"): 8}
    text = markdown(*(Figure("size", "w", "avx2", "measured", [v], *k) for k, v in sizes.items()))
    assert "2.00x smaller than peer. " in text
    assert "8.00x smaller than peer f32." in text


def test_a_library_of_several_targets_is_not_a_target(report, tmp_path):
    size = Figure("size", "EA", "all three", "compiled only", [9])
    report(results(tmp_path / "a.json", size, timed("w", [1], target="cpu")), "--out", tmp_path)
    texts = {kind: (tmp_path / f"report.{kind}").read_text() for kind in ("html", "md", "csv")}
    assert [kind for kind, text in texts.items() if "all three" in text] == []
    assert "| avx512, avx2, baseline | compiled only |" in texts["md"]
    assert "| not recorded | measured |" in texts["md"]


def test_each_row_says_what_ran_and_no_mean_mixes_them(markdown, tmp_path):
    cases = {
        ("net-model", ""): ("Whole model", 2),
        ("net-block-model", ""): ("Single layer", 7),
        ("net-model", TRAINING): ("Training step, whole model", 3),
        ("layer", f"{TRAINING}, 32x batch"): ("Training step, single layer", 5),
    }
    text = markdown(
        *(
            timed(name, [time], variant, method=method)
            for (name, method), (_, gain) in cases.items()
            for variant, time in (("extattn", 1), ("peer", gain))
        )
    )
    for (name, method), (scope, gain) in cases.items():
        assert f"\n| {scope} | {gain}.00x | " in text
        assert {row["scope"] for row in csv_rows(tmp_path, name=name, method=method)} == {scope}


def test_the_summary_names_the_precision_that_it_is_against(markdown):
    rivals = [timed("w", [6], "fast"), timed("w", [9], "slow", precision="int8")]
    text = markdown(timed("w", [2], precision="int8"), *rivals)
    assert "| Single layer | 3.00x | w | fast f32 |" in text


def options(name, times, **more):
    return [
        timed(name, [time], target=option.split()[0], precision=option.split()[1], **more)
        for option, time in times.items()
    ]


def guide(text):
    return text.partition("## Which target")[2].partition("## Summary")[0]


@pytest.mark.parametrize(("int8", "advice"), [(96, "avx512 f32"), (95, "avx512 int8")])
def test_a_narrower_precision_has_to_earn_its_place(markdown, int8, advice):
    text = markdown(*options("w", {"avx2 f32": 2000, "avx512 int8": int8, "avx512 f32": 100}))
    assert "| Workload | Use | avx512 f32 | avx512 int8 | avx2 f32 |" in text
    assert f"| w | {advice} | 100 µs | {int8} µs | 2 ms |" in text


def test_the_choice_is_among_measured_times_of_one_file_and_thread_count(markdown, tmp_path):
    results(
        tmp_path / "a.json",
        *options("w", {"avx2 f32": 30, "avx2 int8": 20}),
        *options("w", {"avx2 f32": 11, "avx2 int8": 12}, threads=2),
        timed("w", [1], "peer"),
        Figure("time", "w", "neon", "modelled", [2]),
    )
    results(tmp_path / "b.json", timed("w", [3], target="avx512"))
    results(tmp_path / "c.json", *options("w", {"cuda f32": 5, "cuda bf16": 4}), machine="two")
    _, one, two = guide(markdown()).split("### Measured on ")
    assert [line for line in one.splitlines() if line.startswith("| w ")] == [
        "| w | avx2 int8 | 30 µs | 20 µs |"
    ]
    assert "From a.json, commit 0123abc." in one
    assert two.startswith("two")
    assert "| w | cuda bf16 | 5 µs | 4 µs |" in two


def test_the_choice_shows_the_shape_and_the_cost_in_error(markdown):
    shape = {"B": 2, "N": 197, "D": 192, "S": 64}
    errors = [
        Figure("error", name, "avx2", "measured", [error], variant, "int8")
        for name, variant, error in (("v", "extattn", 0.01), ("w", "extattn", 0.02), ("w", "x", 1))
    ]
    text = guide(markdown(*options("w", {"avx2 f32": 3, "avx2 int8": 2}, facts=shape), *errors))
    assert "| w (batch 2, 197 tokens, 192 channels, 64 slots) |" in text
    assert "at most 2.0e-02 in int8" in text
