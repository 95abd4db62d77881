"""The README's chart."""

from pathlib import Path

from extattn.report.charts.panel import GREY, panel
from extattn.report.charts.rows import Mark, key, plot_dots
from extattn.report.metrics import times
from extattn.report.sections import peers

from .docs import RESULTS, ROOT, captions, named

PATH = ROOT / "docs/headline.svg"

# Each side's title and its results.
_SIDES = {
    "One CPU core, against OpenVINO,\nONNX Runtime and PyTorch": "peers-1-thread",
    "A training step on that core, against\nPyTorch, eager and compiled": "training-1-thread",
}


def draw(folder: Path = RESULTS) -> str:
    with panel("External Attention: times faster than the fastest peer", 5.4, 8.4) as chart:
        chart.figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.1)
        both = chart.figure.subplots(1, 2, sharey=True)
        series: list[str] = []
        footer: list[str] = []
        for axes, (title, file) in zip(both, _SIDES.items(), strict=True):
            marks, means = [], {}
            (run,) = named(folder, file)
            footer += [each for each in captions([run]) if each not in footer]
            for precision, found in peers.headline_contests(peers.select(run)).items():
                series += [] if precision in series else [precision]
                marks += [Mark(c.ours.name, precision, c.closest[1]) for c in found]
                means[precision] = peers.mean(found)
            marks += [Mark("Geometric mean", name, mean) for name, mean in means.items()]
            limits = min(1, *(m.spread.low for m in marks)), max(m.spread.high for m in marks)
            label = "The peer's time over extattn's"
            plot_dots(chart, axes, label, marks, times, series, limits)
            axes.set_title(title, loc="left", size=9, weight="normal")
            axes.axhline(len({mark.row for mark in marks}) - 1.5, color=GREY, linewidth=0.6)
            axes.legend(
                [key(series.index(name)) for name in means],
                [f"{name}: {times(mean.median)}" for name, mean in means.items()],
                loc="upper center",
                bbox_to_anchor=(0.5, -0.11),
                ncols=len(means),
            )
        chart.figure.supxlabel("\n".join(footer), x=0.01, ha="left", size=7.5, color="#56616d")
        return chart.svg(salt="headline")
