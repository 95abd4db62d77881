"""Error against the reference."""

from collections.abc import Callable
from functools import partial

from ..charts.rows import Mark, dots
from ..document import Block, Section, block_of, pivot, value_cell
from ..metrics import metric
from ..ratios import narrowness
from ..runs import Point, Run, grouped

SECTION = Section(
    "error",
    "Error against the reference",
    "How far each library's output is from the same computation in float64, relative to its size. "
    "Each mark is a workload, and further left is more exact.",
    link="Error",
)


def _block(run: Run, points: list[Point]) -> Block:
    show = metric("error").show
    ordered = sorted(points, key=lambda point: narrowness(point.precision))
    marks = [Mark(p.label, "extattn" if p.is_ours else "Others", p.spread, p.name) for p in ordered]
    charts: list[Callable[[], str]] = []
    if errors := [point.spread.median for point in points if point.spread.median > 0]:
        limits = (min(errors) / 2, max(errors) * 2)
        series = ["extattn", "Others"]
        charts.append(partial(dots, "Error", "Relative error", marks, show, series, limits))
    worst = [
        f"{show(max(point.spread.median for point in alike))} in {precision}"
        for precision, alike in grouped(
            (p for p in ordered if p.is_ours), lambda p: p.precision
        ).items()
    ]
    lead = f"extattn's largest error is {', '.join(worst)}." if worst else ""
    table = pivot("Error", "Workload", ((p.name, p.label, value_cell(p)) for p in points))
    return block_of(run, points, [table], charts, lead=lead)


def blocks(run: Run, points: list[Point]) -> list[Block]:
    return [_block(run, alike) for alike in grouped(points, lambda p: p.setting).values()]
