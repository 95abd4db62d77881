"""Takes results into bench/results, and rewrites the docs' tables and chart from that folder.

Each result must come from a clean commit of this history, and from binaries built from that commit.
If one does not, nothing is changed.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

from extattn.report import results
from extattn.report.files import write_text
from extattn.report.readers import InputError, google_benchmark, read, read_all
from extattn.report.runs import Run

from . import docs, headline, provenance


def _objection(run: Run) -> str | None:
    lacks_repeats = not all(point.values for point in run.points)
    if run.source == google_benchmark.SOURCE and (run.failures or lacks_repeats):
        return "holds a failure, or lacks its repeats"
    return provenance.objection(run.origin, docs.ROOT)


def check(paths: list[Path]) -> None:
    """Names every file that may not be published."""
    problems = []
    for index, path in enumerate(paths):
        try:
            if objection := _objection(read(path, path.name)):
                problems.append(f"{path}: {objection}")
        except InputError as error:
            problems.append(str(error))
        if path.name in (earlier.name for earlier in paths[:index]):
            problems.append(f"{path}: has the name of another input, and would replace it")
    if problems:
        raise InputError("\n".join(problems))


def keep(path: Path, folder: Path | None = None) -> None:
    (run,) = read_all([path])
    kept = (folder or docs.RESULTS) / path.name
    if run.source != google_benchmark.SOURCE:
        write_text(kept, path.read_text(encoding="utf-8"))
        return
    # Google Benchmark's own file is over ten times as long.
    names = [field.name for field in fields(results.Figure)]
    figures = (results.Figure(*(getattr(point, name) for name in names)) for point in run.points)
    results.write(kept, figures, origin=run.origin)


def _pages_with(paths: list[Path]) -> dict[Path, str]:
    """From a copy of the results, so that a table which cannot be made changes nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(docs.RESULTS, Path(scratch, "results")))
        for path in paths:
            keep(path, folder)
        return docs.pages(folder) | {headline.PATH: headline.draw(folder)}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("bench/publish", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="such as build/report/results/*.json")
    files = parser.parse_args(arguments).files
    try:
        check(files)
        pages = _pages_with(files)
    except (InputError, ValueError) as error:
        lines = [*str(error).splitlines(), "nothing was changed"]
        sys.exit("\n".join(f"bench/publish: {line}" for line in lines))
    for path in files:
        keep(path)
    for path, text in pages.items():
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            write_text(path, text)
            print(f"rewrote {path.relative_to(docs.ROOT)}")


if __name__ == "__main__":
    main(sys.argv[1:])
