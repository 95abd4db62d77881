"""Charts with a number on each axis."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from ..metrics import Metric, number
from ..results import Trial
from ..spread import Spread
from .panel import (
    BAD,
    COLOURS,
    GREY,
    INK,
    MOST_ROWS,
    MOST_SERIES,
    Panel,
    log_ticks,
    look,
    panel,
    short,
)

HEIGHT = 3.3


def growth(
    title: str,
    label: str,
    curves: Mapping[str, Sequence[tuple[int, Spread]]],
    show: Callable[[float], str],
) -> str:
    with panel(title, HEIGHT) as chart:
        axes = chart.axes
        axes.set(xscale="log", yscale="log", xlabel="Tokens, N", ylabel=label)
        entries: list[tuple[Artist, str]] = []
        for index, (name, curve) in enumerate(list(curves.items())[:MOST_SERIES]):
            tokens, spreads = zip(*curve, strict=True)
            colour = look(index)["color"]
            (line,) = axes.plot(tokens, [s.median for s in spreads], ms=4, lw=1.4, **look(index))
            axes.vlines(tokens, [s.low for s in spreads], [s.high for s in spreads], colour)
            chart.tip(line, f"{name}: {show(spreads[-1].median)} at N = {tokens[-1]:,}")
            entries.append((line, name))
        log_ticks(axes.xaxis)
        log_ticks(axes.yaxis)
        chart.legend(entries, columns=3)
        return chart.svg()


class Spot(NamedTuple):
    name: str
    intensity: float  # operations a byte
    rate: Spread  # billions of operations a second


def roofline(title: str, spots: Sequence[Spot], peak: float, slopes: Mapping[str, float]) -> str:
    """`slopes` are in GB/s."""
    spots = sorted(spots[:MOST_ROWS], key=lambda spot: spot.rate.median)
    intensities = [spot.intensity for spot in spots]
    left, right = min(*intensities, 2) / 2, max(intensities) * 2
    with panel(title, HEIGHT + 0.3) as chart:
        axes = chart.axes
        axes.set(xscale="log", yscale="log", xlim=(left, right))
        axes.set_ylim(min(spots[0].rate.low, peak / 4) / 1.6, max(spots[-1].rate.high, peak) * 1.3)
        axes.set(
            xlabel="Operations for each byte of x and y", ylabel="Billions of operations a second"
        )
        corner = max(left, peak / max(slopes.values())) if slopes else left
        (roof,) = axes.plot([corner, right], [peak] * 2, color=INK, lw=1.4)
        entries: list[tuple[Artist, str]] = [(roof, f"Peak: {number(peak)}")]
        for (name, rate), dashes in zip(slopes.items(), itertools.cycle(("-", "--", ":"))):
            ends = np.array([min(left, peak / rate), peak / rate])
            (slope,) = axes.plot(ends, ends * rate, color=GREY, lw=1.1, ls=dashes)
            entries.append((slope, f"{name}: {number(rate)} GB/s"))
        for name, intensity, spread in spots:
            rates = [spread.low, spread.median, spread.high]
            (dot,) = axes.plot([intensity] * 3, rates, markevery=[1], ms=4.5, alpha=0.85, **look(0))
            chart.tip(dot, f"{name}: {number(spread.median)}, {spread.median / peak:.0%} of peak")
        log_ticks(axes.xaxis)
        log_ticks(axes.yaxis)
        chart.legend(entries[:MOST_SERIES])
        _name_where_there_is_room(chart, spots)
        return chart.svg()


def _name_where_there_is_room(chart: Panel, spots: Sequence[Spot]) -> None:
    axes = chart.axes
    chart.lay_out()
    places = [(spot.intensity, spot.rate.median) for spot in spots]
    taken = [Bbox([at, at]).padded(3) for at in axes.transData.transform(places)]
    roof = axes.lines[0].get_window_extent().padded(1)
    for spot, place in zip(spots, places, strict=True):
        for offset, side in (((5, -3), "left"), ((-5, -3), "right"), ((0, -11), "center")):
            text = axes.annotate(
                short(spot.name), place, offset, textcoords="offset points", ha=side, size=7.5
            )
            box = text.get_window_extent()
            is_inside = axes.bbox.x0 <= box.x0 and box.x1 <= axes.bbox.x1
            if is_inside and not box.count_overlaps([*taken, roof]):
                taken.append(box.padded(2))
                break
            text.remove()


def progress(trials: Sequence[Trial], metric: Metric) -> str:
    numbered = list(enumerate(trials, 1))
    done = [(n, t.value) for n, t in numbered if t.state == "ok" and t.value]
    failed = [n for n, trial in numbered if trial.state != "ok"]
    with panel("Progress", HEIGHT - 0.5) as chart:
        axes = chart.axes
        axes.set(xlabel="Trial", ylabel=short(metric.title), xlim=(0, len(trials) + 1))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        entries: list[tuple[Artist, str]] = []
        if done:
            numbers, values = zip(*done, strict=True)
            best = list(itertools.accumulate(values, max if metric.better == "higher" else min))
            entries.append((axes.plot(numbers, values, "o", ms=3, color=GREY)[0], "Trial"))
            steps = axes.step([*numbers, len(trials)], [*best, best[-1]], COLOURS[0], where="post")
            entries.append((steps[0], "Best so far"))
            axes.set(yscale="log", ylim=(min(values) / 1.3, max(values) * 1.4))
            log_ticks(axes.yaxis)
        else:
            axes.set_yticks([])
        if failed:
            top = axes.get_xaxis_transform()
            crosses = axes.plot(failed, [0.97] * len(failed), "x", ms=4, color=BAD, transform=top)
            entries.append((crosses[0], "Failed"))
        if entries:
            chart.legend(entries, columns=3)
        return chart.svg()
