"""Fills in each `<!-- results: TABLE FILE... -->` of a doc, up to its `<!-- end -->`."""

import re
from functools import partial
from pathlib import Path

from extattn.report.as_markdown import escape, table_text
from extattn.report.readers import read_all
from extattn.report.results import Kind
from extattn.report.runs import Run, distinct, grouped

from .tables import TABLES

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "bench/results"
_MARKED = re.compile(r"^(<!-- results: (\S+) (.+?) -->\n)(?s:.*?)^(<!-- end -->)", re.MULTILINE)


def named(folder: Path, *names: str) -> list[Run]:
    return read_all(folder / f"{name}.json" for name in names)


def captions(runs: list[Run], kind: Kind | None = None) -> list[str]:
    """One for each machine and kind."""

    def kinds(run: Run) -> str:
        # A file's sizes stand beside its other figures, and do not set its kind.
        figures = [point.kind for point in run.points if point.metric != "size"]
        return kind or " and ".join(distinct(figures + [study.kind for study in run.studies]))

    lines = []
    for (how, machine), alike in grouped(runs, lambda r: (kinds(r), r.origin.machine)).items():
        when = distinct(f"commit {run.origin.commit} ({run.origin.date[:10]})" for run in alike)
        lines.append(f"{how.capitalize()}: {machine}, at {' and '.join(when)}.")
    return lines


def _filled(folder: Path, match: re.Match[str]) -> str:
    opening, table, names, closing = match.groups()
    if table not in TABLES:
        raise ValueError(f"no table is called {table}; there are {', '.join(TABLES)}")
    runs = named(folder, *names.split())
    filled = TABLES[table](*runs)
    if not filled.rows:
        raise ValueError(f"the docs' table {table} would be empty: {names} has no figure for it")
    caption = escape(" ".join(captions(runs, "compiled only" if table == "sizes" else None)))
    return f"{opening}{table_text(filled)}\n\n<sub>{caption}</sub>\n\n{closing}"


def pages(folder: Path = RESULTS) -> dict[Path, str]:
    """What each doc should hold, given the results in this folder."""
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    fill = partial(_filled, folder)
    return {path: _MARKED.sub(fill, path.read_text(encoding="utf-8")) for path in paths}
