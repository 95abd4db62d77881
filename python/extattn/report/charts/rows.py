"""Charts with a row for each name."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..runs import distinct
from ..spread import Spread
from .panel import COLOURS, GREY, INK, MOST_ROWS, MOST_SERIES, Panel, log_ticks, look, panel, short

_LINE = 24  # characters


class Mark(NamedTuple):
    row: str
    series: str
    spread: Spread
    detail: str = ""


def _label(row: str) -> str:
    """On two lines, where one would cut it short."""
    lines = textwrap.wrap(row, _LINE) if len(row) > _LINE else [row]
    if len(lines) > 2:
        lines = [lines[0], short(" ".join(lines[1:]), _LINE)]
    return "\n".join(lines)


def _row_height(rows: Sequence[str]) -> float:
    """In inches."""
    return 0.34 if any(len(row) > _LINE for row in rows) else 0.21


def _name_rows(axes: Axes, rows: list[str], label: str, total: int) -> None:
    axes.set_yticks(range(len(rows)), map(_label, rows), linespacing=1)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    rest = f"\n(the first {len(rows)} of {total} rows)" if total > len(rows) else ""
    axes.set_xlabel(short(label, 36) + rest)


def plot_dots(
    chart: Panel,
    axes: Axes,
    label: str,
    marks: Sequence[Mark],
    show: Callable[[float], str],
    series: Sequence[str],
    limits: tuple[float, float],
) -> None:
    """On a log axis, with a line at 1. A series' look comes from its place in `series`."""
    all_rows = distinct(mark.row for mark in marks)
    rows = {row: place for place, row in enumerate(all_rows[:MOST_ROWS])}
    looks = {name: look(index) for index, name in enumerate(series[:MOST_SERIES])}
    axes.set(xscale="log", xlim=(limits[0] / 1.15, limits[1] * 1.15))
    axes.axvline(1, color=INK, linewidth=0.9)
    for row, name, spread, detail in marks:
        if row in rows and name in looks and spread.median > 0:
            across, down = [spread.low, spread.median, spread.high], [rows[row]] * 3
            (line,) = axes.plot(across, down, markevery=[1], ms=5, alpha=0.85, **looks[name])
            chart.tip(line, f"{row}, {detail or name}: {show(spread.median)}")
    _name_rows(axes, list(rows), label, len(all_rows))
    log_ticks(axes.xaxis, lambda value: f"{value:g}" if limits[0] > 0.01 else f"{value:.0e}")


def key(index: int) -> Line2D:
    return Line2D([], [], ls="", ms=5, **look(index))


def dots(
    title: str,
    label: str,
    marks: Sequence[Mark],
    show: Callable[[float], str],
    series: Sequence[str],
    limits: tuple[float, float],
) -> str:
    rows = distinct(mark.row for mark in marks)[:MOST_ROWS]
    series = series[:MOST_SERIES]
    with panel(title, 0.9 + _row_height(rows) * len(rows) + 0.09 * len(series)) as chart:
        plot_dots(chart, chart.axes, label, marks, show, series, limits)
        drawn = {mark.series for mark in marks}
        entries = [(key(index), name) for index, name in enumerate(series) if name in drawn]
        # Blanks keep the legend's height, so that the rows of neighbouring panels line up.
        chart.legend(entries + [(Line2D([], [], ls=""), " ")] * (len(series) - len(entries)))
        return chart.svg()


def histogram(title: str, values: Sequence[float], show: Callable[[float], str]) -> str:
    """For more figures than a chart has rows."""
    with panel(title, 2.4) as chart:
        axes = chart.axes
        axes.hist(values, 20, range=(0, max(values)), color=COLOURS[0], rwidth=0.9)
        axes.set_ylabel("Figures")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(lambda value, _: show(value))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        return chart.svg()


def bars(title: str, label: str, marks: Sequence[Mark], show: Callable[[float], str]) -> str:
    """Each bar has its value beside it. Marks with no series stand out."""
    shown = marks[:MOST_ROWS]
    with panel(title, 0.8 + _row_height([mark.row for mark in shown]) * len(shown)) as chart:
        axes = chart.axes
        for place, (row, series, spread, _) in enumerate(shown):
            (bar,) = axes.barh(place, spread.median, 0.7, color=GREY if series else COLOURS[0])
            chart.tip(bar, f"{row}: {show(spread.median)}")
            axes.hlines(place, spread.low, spread.high, INK, linewidth=1)
            end = (spread.high, place)
            axes.annotate(show(spread.median), end, (4, 0), textcoords="offset points", va="center")
        _name_rows(axes, [mark.row for mark in shown], label, len(marks))
        axes.set(xticks=[], xlim=(0, 1.35 * max(mark.spread.high for mark in shown) or 1))
        axes.grid(visible=False)
        axes.spines["bottom"].set_visible(False)
        return chart.svg()
