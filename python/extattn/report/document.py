"""The report's contents, before they become HTML or Markdown. Every string here is plain text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .metrics import metric, times
from .runs import Point, Run, Setting, distinct
from .spread import Spread


@dataclass(frozen=True)
class Cell:
    text: str = ""
    spread: str = ""
    is_number: bool = True
    tone: Literal["good", "bad"] | None = None


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: Sequence[Sequence[str | Cell]]
    is_open: bool = False  # even beside a chart

    @property
    def cells(self) -> list[list[Cell]]:
        return [
            [Cell(cell, is_number=False) if isinstance(cell, str) else cell for cell in row]
            for row in self.rows
        ]

    @property
    def numeric(self) -> list[bool]:
        return [all(cell.is_number for cell in column) for column in zip(*self.cells, strict=True)]


@dataclass(frozen=True)
class Block:
    """Charts and tables from one run, and of one kind."""

    title: str
    run: Run
    kind: str
    repeats: Sequence[int]
    tables: list[Table]
    charts: list[Callable[[], str]] = field(default_factory=list)  # each draws an SVG
    lead: str = ""

    @property
    def provenance(self) -> str:
        origin = self.run.origin
        parts = [origin.machine, f"commit {origin.commit}", f"date {origin.date[:10]}"]
        return " · ".join([*parts, self._spread, self.run.file])

    @property
    def _spread(self) -> str:
        least, most = min(self.repeats, default=1), max(self.repeats, default=1)
        if most > 1:
            return f"{most} repeats" if least == most else f"{least} to {most} repeats"
        return "one value, so no spread" if self.kind == "measured" else "exact, so no spread"


@dataclass(frozen=True)
class Bar:
    text: str
    length: float  # 1 for the row's longest
    is_advised: bool


@dataclass(frozen=True)
class GuideRow:
    name: str
    detail: str
    advice: str
    bars: list[Bar | None]


@dataclass(frozen=True)
class GuideGroup:
    title: str
    columns: list[str]
    rows: list[GuideRow]
    sources: str

    @property
    def table(self) -> Table:
        rows: list[list[str | Cell]] = [
            [
                f"{row.name} ({row.detail})" if row.detail else row.name,
                row.advice,
                *(Cell(bar.text if bar else "") for bar in row.bars),
            ]
            for row in self.rows
        ]
        return Table(self.title, ["Workload", "Use", *self.columns], rows)


@dataclass(frozen=True)
class Guide:
    """One machine's chart of targets and precisions."""

    machine: str
    groups: list[GuideGroup]
    note: str


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    lead: str
    blocks: list[Block] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    guides: list[Guide] = field(default_factory=list)
    link: str = ""  # for the menu, where the title is long


def block_of(
    run: Run,
    points: Sequence[Point],
    tables: list[Table],
    charts: list[Callable[[], str]],
    title: str = "",
    lead: str = "",
) -> Block:
    """For points that share a kind."""
    title = title or describe(points[0].setting)
    repeats = [point.spread.repeats for point in points]
    return Block(title, run, points[0].kind, repeats, tables, charts, lead)


def threads_text(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def describe(setting: Setting) -> str:
    has_threads = setting.threads > 1 or (setting.kind == "measured" and setting.target != "cuda")
    threads = threads_text(setting.threads) if has_threads else ""
    return ", ".join(filter(None, [setting.target, threads, setting.method]))


def cell(spread: Spread, show: Callable[[float], str]) -> Cell:
    percent = max(100 * spread.relative, 0.1)
    plus_minus = f"±{percent:.{1 if percent < 0.95 else 0}f}%" if spread.repeats > 1 else ""
    return Cell(show(spread.median), plus_minus)


def value_cell(point: Point) -> Cell:
    return cell(point.spread, metric(point.metric).show)


def ratio_cell(ratio: Spread) -> Cell:
    plain = cell(ratio, times)
    tone: Literal["good", "bad"] | None = None
    if ratio.high < 1:
        tone = "bad"
    elif ratio.low >= 2:
        tone = "good"
    return Cell(plain.text, plain.spread, tone=tone)


def pivot(title: str, corner: str, entries: Iterable[tuple[str, str, Cell]]) -> Table:
    """From each cell's row and column. Both come in the order of first appearance."""
    cells = {(row, column): entry for row, column, entry in entries}
    columns = distinct(column for _, column in cells)
    rows: list[list[str | Cell]] = [
        [row, *(cells.get((row, column), Cell()) for column in columns)]
        for row in distinct(row for row, _ in cells)
    ]
    return Table(title, [corner, *columns], rows)
