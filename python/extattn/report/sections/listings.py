"""Figures that need no chart of their own: a bar and a cell for each."""

import statistics
from collections.abc import Callable
from functools import partial

from ..charts.rows import Mark, bars, histogram
from ..document import (
    Block,
    Cell,
    Section,
    Table,
    block_of,
    describe,
    pivot,
    ratio_cell,
    value_cell,
)
from ..metrics import metric
from ..origin import UNKNOWN
from ..ratios import contests, in_words
from ..results import OURS
from ..runs import Point, Run, distinct, grouped
from ..spread import geometric_mean
from ..targets import X86, X86_TARGETS

MOST_BARS = 24

MODELS = Section(
    "model-details",
    "Whole models: accuracy, memory and loading",
    "What a narrower precision changes in a model's answers, and what a model takes to load and "
    "run. A logit's error is its distance from that of the model's own library in f32.",
    link="Accuracy",
)
SIZES = Section(
    "size",
    "Library size",
    f"A library marked {X86} holds the kernels of all these targets: {', '.join(X86_TARGETS)}.",
    link="Size",
)
UNMEASURED = Section(
    "unmeasured",
    "Without the hardware",
    "These come from a model of a core, an emulator or a compiler. None of them is a time on real "
    "hardware.",
    link="Modelled",
)
OTHERS = Section("others", "Other figures", "", link="Other")


def _namer(points: list[Point]) -> Callable[[Point], str]:
    """A row's name says only what tells it from the other rows."""
    varying = [
        field
        for field in ("target", "precision")
        if len({getattr(point, field) for point in points}) > 1
    ]

    def name(point: Point) -> str:
        details = (getattr(point, field) for field in varying)
        return ", ".join([point.name, *(detail for detail in details if detail not in point.name)])

    return name


def _column(point: Point) -> str:
    title = metric(point.metric).title
    return title if point.variant == OURS else f"{title}, {point.variant}"


def _rival(ours: Point, rival: Point) -> str:
    return rival.variant if rival.precision == ours.precision else rival.label


def table(points: list[Point]) -> Table:
    name = _namer(points)
    entries = [(name(point), _column(point), value_cell(point)) for point in points]
    entries += [
        (name(c.ours), f"{_column(c.ours)}: gain over {_rival(c.ours, rival)}", ratio_cell(ratio))
        for c in contests(points)
        for rival, ratio in c.against
    ]
    return pivot("Every figure", "Name", entries)


def ranges(points: list[Point]) -> Table:
    each = grouped(points, lambda point: (_column(point), point.precision))
    rows: list[list[str | Cell]] = []
    for (title, precision), alike in each.items():
        values, show = [point.spread.median for point in alike], metric(alike[0].metric).show
        summary = [Cell(show(of(values))) for of in (min, statistics.median, max)]
        rows.append([title, precision, Cell(str(len(values))), *summary])
    return Table("Ranges", ["Metric", "Precision", "Figures", "Least", "Median", "Most"], rows)


def _chart(points: list[Point], name: Callable[[Point], str]) -> str:
    shown = metric(points[0].metric)
    if len(points) > MOST_BARS and all(point.variant == OURS for point in points):
        return histogram(shown.title, [point.spread.median for point in points], shown.show)
    marks = [
        Mark(name(point), "", point.spread)
        if point.variant == OURS
        else Mark(f"{name(point)}, {point.variant}", point.variant, point.spread)
        for point in points
    ]
    return bars(shown.title, "", marks, shown.show)


def _lead(points: list[Point]) -> str:
    found = [(c.ours, *pair) for c in contests(points) for pair in c.against]
    gains = grouped(found, lambda each: (each[0].metric, each[0].label, _rival(*each[:2])))
    sentences = [
        f"{metric(key).title}, {ours}: "
        f"{in_words(key, geometric_mean([ratio for *_, ratio in alike]))} than {rival}."
        for (key, ours, rival), alike in gains.items()
    ]
    sentences += [
        f"All zero: {metric(key).title}."
        for key, alike in grouped(points, lambda point: point.metric).items()
        if _are_zero(alike)
    ]
    return " ".join(sentences)


def _are_zero(points: list[Point]) -> bool:
    return not any(point.spread.high for point in points)


def _block(run: Run, points: list[Point], title: str) -> Block:
    each = grouped(points, lambda point: point.metric).values()
    charts: list[Callable[[], str]] = [
        partial(_chart, alike, _namer(points)) for alike in each if not _are_zero(alike)
    ]
    precisions = distinct(point.precision for point in points)
    if len(precisions) == 1 and points[0].metric != "size" and precisions != [UNKNOWN]:
        title = f"{title}, {precisions[0]}"
    tables = [ranges(points)] if max(map(len, each)) > MOST_BARS else []
    return block_of(run, points, [*tables, table(points)], charts, title, _lead(points))


def blocks(run: Run, points: list[Point]) -> list[Block]:
    each = grouped(points, lambda point: point.setting._replace(metric=""))
    return [_block(run, alike, describe(setting)) for setting, alike in each.items()]


def _model_block(run: Run, points: list[Point]) -> Block:
    """Tables alone, since errors that span seven powers of ten make no use of bars."""
    labels = distinct(point.label for point in points)
    if len(labels) == 1:
        entries = ((p.name, metric(p.metric).title, value_cell(p)) for p in points)
        tables = [pivot(labels[0], "Model", entries)]
    else:
        tables = [
            pivot(metric(key).title, "Model", ((p.name, p.label, value_cell(p)) for p in alike))
            for key, alike in grouped(points, lambda point: point.metric).items()
        ]
    return block_of(run, points, tables, [], lead=_lead(points))


def model_blocks(run: Run, points: list[Point]) -> list[Block]:
    each = grouped(points, lambda point: point.setting._replace(metric=""))
    return [_model_block(run, alike) for alike in each.values()]


def size_blocks(run: Run, points: list[Point]) -> list[Block]:
    """Targets share a chart here, since their sizes are in one unit."""
    return [
        _block(run, alike, ", ".join(filter(None, [*distinct(p.target for p in alike), method])))
        for (_, method), alike in grouped(points, lambda p: (p.kind, p.method)).items()
    ]
