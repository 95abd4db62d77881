"""Merges Google Benchmark, peer and tuner JSON into one HTML page, with Markdown and CSV."""

import argparse
import math
import sys
from pathlib import Path

from . import compare
from .files import check_replaceable, write_text
from .readers import InputError, read_all
from .runs import Run
from .targets import with_present_names

DONE, REGRESSED, BAD_INPUT = 0, 1, 2

_SIGNS = {
    ".html": "<title>extattn performance report</title>",
    ".md": "# extattn performance report",
    ".csv": '"metric","name","variant","against"',
}


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m extattn report", description=__doc__)
    parser.add_argument("inputs", nargs="*", type=Path, metavar="INPUT", help="a file or a folder")
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        help="a folder for report.html, report.md and report.csv, or the page's own name "
        "(default: report)",
    )
    parser.add_argument(
        "--compare",
        nargs=2,
        type=Path,
        metavar=("OLD", "NEW"),
        help="print what changed instead; exit with 1 if anything regressed",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        default=5.0,
        metavar="PERCENT",
        help="the slowdown that --compare lets pass, on top of the noise (default: 5)",
    )
    options = parser.parse_intermixed_args(arguments)
    if options.compare and (options.inputs or options.out):
        parser.error("--compare takes no other inputs, and prints its result")
    if not (options.compare or options.inputs):
        parser.error("give some inputs, or --compare OLD NEW")
    if not 0 <= options.threshold < math.inf:
        parser.error("--threshold must be 0 or more")
    return options


def _read(paths: list[Path]) -> list[Run]:
    return [with_present_names(run) for run in read_all(paths)]


def _compare(old_path: Path, new_path: Path, threshold: float) -> int:
    old, new = _read([old_path]), _read([new_path])
    changes = compare.compare(old, new, threshold)
    print(compare.render(changes, old, new))
    return REGRESSED if any(change.verdict == "regression" for change in changes) else DONE


def _report(inputs: list[Path], out: Path) -> int:
    runs = _read(inputs)
    from . import as_csv, as_html, as_markdown, sections  # late, since Matplotlib is slow to load

    page = out if out.suffix == ".html" else out / "report.html"
    contents = sections.build(runs)
    outputs = {
        page: as_html.render(contents),
        page.with_suffix(".md"): as_markdown.render(contents),
        page.with_suffix(".csv"): as_csv.render(runs),
    }
    for path in outputs:
        if path != out:
            check_replaceable(path, _SIGNS[path.suffix])
    page.parent.mkdir(parents=True, exist_ok=True)
    for path, text in outputs.items():
        write_text(path, text)
        print(path)
    return DONE


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    try:
        if options.compare:
            old, new = options.compare
            return _compare(old, new, options.threshold / 100)
        return _report(options.inputs, options.out or Path("report"))
    except (InputError, compare.NothingToCompareError, OSError) as error:
        for line in str(error).splitlines():
            print(f"extattn report: {line}", file=sys.stderr)
        return BAD_INPUT
