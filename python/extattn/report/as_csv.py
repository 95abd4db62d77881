"""A row for each figure, trial and ratio."""

import csv
import io
from collections.abc import Iterator

from .metrics import metric
from .ratios import contests
from .results import Figure, Study
from .runs import Point, Run, finalists
from .scope import scope_of
from .sections.tuning import winner_gains
from .spread import Spread

COLUMNS = (
    *("metric", "name", "variant", "against", "target", "precision", "threads", "method"),
    *("value", "unit", "lower_quartile", "upper_quartile", "repeats", "state"),
    *("kind", "machine", "commit", "date", "file", "built_from", "scope"),
)
Row = dict[str, str | float]


def _as_text(cell: str | float) -> str | float:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _row(entry: Figure | Study, spread: Spread | None, **more: str) -> Row:
    shared = ("metric", "name", "target", "precision", "threads", "method", "kind")
    row: Row = {column: getattr(entry, column) for column in shared}
    if isinstance(entry, Point) and (scope := scope_of(entry)):
        row["scope"] = scope.value
    if spread:
        row |= {
            "value": spread.median,
            "unit": metric(entry.metric).unit,
            "repeats": spread.repeats,
        }
    if spread and spread.repeats > 1:
        row |= {"lower_quartile": spread.low, "upper_quartile": spread.high}
    return row | more


def _ratio_row(ours: Point, rival: Point, ratio: Spread) -> Row:
    gain = f"{ours.metric}_gain"
    return _row(ours, ratio, metric=gain, variant=ours.variant, against=rival.label, unit="ratio")


def _rows(run: Run) -> Iterator[Row]:
    for point in run.points:
        yield _row(point, point.spread, variant=point.variant)
    for contest in contests(run.points):
        yield from (_ratio_row(contest.ours, *pair) for pair in contest.against)
    for study in run.studies:
        for number, trial in enumerate(study.trials, 1):
            spread = Spread.of([trial.value or 0]) if trial.state == "ok" else None
            yield _row(study, spread, variant=f"trial {number}", state=trial.state)
        yield from (_row(point, point.spread, variant=point.variant) for point in finalists(study))
        yield from (_ratio_row(*gain) for gain in winner_gains(study))
    for failure in run.failures:
        row: Row = {"metric": "time", "kind": "measured", **failure._asdict()}
        yield {"state": f"failed: {row.pop('message')}", **row}


def render(runs: list[Run]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for run in runs:
        for row in _rows(run):
            whole = row | vars(run.origin) | {"file": run.file}
            writer.writerow({column: _as_text(cell) for column, cell in whole.items()})
    return text.getvalue()
