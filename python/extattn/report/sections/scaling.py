"""How time and memory grow with the number of tokens."""

import math
import re
from collections.abc import Callable
from functools import partial

from ..charts.curves import growth
from ..document import Block, Section, Table, block_of, describe, pivot, value_cell
from ..metrics import metric, number
from ..results import OURS
from ..runs import Point, Run, grouped
from ..spread import Spread

TIME = Section(
    "scaling",
    "Scaling with tokens",
    "How time grows with the number of tokens, N, for External Attention (EA), self-attention (SA) "
    "and the hybrid of the two. A level time for each token means that the cost is linear in N.",
    link="Scaling",
)
MEMORY = Section(
    "memory", "Memory", "The memory that a call needs beyond its input, output and weights."
)

_NAME = re.compile(r"scaling/(.+)/N:([1-9]\d{0,11})")


def selector(wanted: str) -> Callable[[Run], list[Point]]:
    return lambda run: [
        point
        for point in run.points
        if point.metric == wanted and point.spread.low > 0 and _NAME.fullmatch(point.name)
    ]


def _form(point: Point) -> str:
    form = _NAME.sub(r"\1", point.name)
    return form if point.variant == OURS else f"{form}, {point.variant}"


def _tokens(point: Point) -> int:
    return int(_NAME.sub(r"\2", point.name))


def table(points: list[Point]) -> Table:
    entries = ((f"{_tokens(p):,}", _form(p), value_cell(p)) for p in sorted(points, key=_tokens))
    return pivot(metric(points[0].metric).title, "N", entries)


def _powers(curves: dict[str, list[tuple[int, Spread]]]) -> str:
    powers = [
        f"{math.log(large.median / small.median, many / few):.2f} for {form}"
        for form, curve in curves.items()
        for (few, small), (many, large) in zip(curve[-2:-1], curve[-1:], strict=False)
    ]
    if not powers:
        return ""
    return f"Between the two largest sizes it grows as N to the power {', '.join(powers)}."


def _block(run: Run, points: list[Point]) -> Block:
    first, shown = points[0], metric(points[0].metric)
    curves = {
        form: [(_tokens(point), point.spread) for point in sorted(alike, key=_tokens)]
        for form, alike in grouped(points, _form).items()
    }
    charts: list[Callable[[], str]]
    if first.metric == "time":
        per_token = {
            form: [(n, spread.over(Spread.of([n / 1e3]))) for n, spread in curve]
            for form, curve in curves.items()
        }
        charts = [
            partial(growth, "Time for a call", "µs", curves, number),
            partial(growth, "Time for each token", "ns", per_token, number),
        ]
    else:
        charts = [partial(growth, "Workspace", "Bytes", curves, shown.show)]
    shape = [f"{size} = {number(first.facts[size])}" for size in "DS" if size in first.facts]
    title = ", ".join([describe(first.setting), first.precision, *shape])
    return block_of(run, points, [table(points)], charts, title, _powers(curves))


def blocks(run: Run, points: list[Point]) -> list[Block]:
    each = grouped(points, lambda point: (point.setting, point.precision))
    return [_block(run, alike) for alike in each.values()]
