"""Each workload against the limits that the same run measured."""

import statistics
from collections.abc import Callable
from functools import partial

from ..charts.curves import Spot, roofline
from ..document import Block, Cell, Section, Table, block_of, cell, pivot, threads_text, value_cell
from ..metrics import byte_count, number, share
from ..runs import Point, Run, distinct, grouped
from ..spread import Spread

SECTION = Section(
    "roofline",
    "Roofline",
    "How close each workload comes to the hardware's limits. The flat line is the core's peak rate "
    "of multiply-adds, which only a kernel that saves multiplications can pass. Each slope is the "
    "speed of copying so many bytes, which limits a workload of about that size.",
)


def _is_copy(point: Point) -> bool:
    return point.name.startswith("copy/") and bool(point.facts.get("bytes"))


def _has_peak(point: Point) -> bool:
    return bool(point.facts.get("core_peak") and point.facts.get("flops"))


def select(run: Run) -> list[Point]:
    timed = [point for point in run.points if (point.metric, point.kind) == ("time", "measured")]
    workloads = [point for point in timed if _has_peak(point)]
    return workloads and [point for point in timed if _has_peak(point) or _is_copy(point)]


def _rate(point: Point, work: float) -> Spread:
    """In billions a second."""
    time = point.spread
    median, low, high = (work / 1e3 / value for value in (time.median, time.high, time.low))
    return Spread(median, low, high, time.repeats)


def of_peak(point: Point) -> Spread:
    return _rate(point, point.facts["flops"] / point.facts["core_peak"] / point.threads)


def _kernels(point: Point) -> str:
    return " ".join(filter(None, [point.target, point.precision, point.method]))


def _peak(points: list[Point]) -> Spread:
    return Spread.of([point.facts["core_peak"] * point.threads for point in points])


def share_table(points: list[Point]) -> Table:
    each = grouped(filter(_has_peak, points), _kernels)
    entries = [
        ("Peak, billions of operations a second", kernels, cell(_peak(alike), number))
        for kernels, alike in each.items()
    ]
    entries += [
        (point.name, kernels, cell(of_peak(point), share))
        for kernels, alike in each.items()
        for point in alike
    ]
    return pivot("Share of peak", "Workload", entries)


def _block(run: Run, points: list[Point], copies: list[Point]) -> Block:
    rates = {byte_count(copy.facts["bytes"]): _rate(copy, copy.facts["bytes"]) for copy in copies}
    slopes = {size: rate.median for size, rate in rates.items()}
    charts: list[Callable[[], str]] = []
    for kernels, alike in grouped(points, _kernels).items():
        spots = [
            Spot(p.name, p.facts["flops"] / p.facts["bytes"], _rate(p, p.facts["flops"]))
            for p in alike
            if p.facts.get("bytes")
        ]
        if spots:
            charts.append(partial(roofline, kernels, spots, _peak(alike).median, slopes))
    timings = ((point.name, _kernels(point), value_cell(point)) for point in points)
    tables = [share_table(points), pivot("µs for a call", "Workload", timings)]
    if rates:
        rows: list[list[str | Cell]] = [[size, cell(rate, number)] for size, rate in rates.items()]
        tables.append(Table("Copies", ["Read and written", "GB/s"], rows))
    middle = statistics.median(of_peak(point).median for point in points)
    names = distinct(point.name for point in points)
    what = names[0] if len(names) == 1 else f"{len(names)} workloads"
    title = f"{threads_text(points[0].threads)}, {what}"
    return block_of(run, points, tables, charts, title, f"The median is {share(middle)} of peak.")


def blocks(run: Run, points: list[Point]) -> list[Block]:
    copies = grouped(filter(_is_copy, points), lambda point: point.threads)
    workloads = grouped(filter(_has_peak, points), lambda point: point.threads)
    return [_block(run, alike, copies.get(threads, [])) for threads, alike in workloads.items()]
