"""The steps that generate and tune operators."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from extattn.report import origin
from extattn.report.readers import read_all
from extattn.report.results import Figure, Study, write
from extattn.report.targets import X86

SHAPES = Path(__file__).parents[1] / "tuning-shapes.json"
ON_THIS_CPU = ("--shapes", str(SHAPES), "--trials", "12")
ELSEWHERE = ("--tokens", "65", "--channels", "96", "--slots", "40", "--trials", "12")

_SIZED = {
    "EA, f32, sizes fixed": ("", "--tokens 197 --channels 192 --slots 64"),
    "EA, f32, sizes free": ("", ""),
    "EA, int8, D and S fixed": ("avx512", "--precision int8 --channels 192 --slots 64"),
    "Hybrid, f32, sizes free": ("avx512", "--form hybrid"),
    "Hybrid, int8, D and S fixed": (
        "avx512",
        "--form hybrid --precision int8 --channels 192 --slots 64",
    ),
    "Hybrid, int8, sizes free, CALL_OPTIONS": ("", "--form hybrid --precision int8 --call-options"),
}


def _tool(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "extattn", *arguments], check=True)


def _sizes_of(study: Study) -> list[int]:
    return [int(size) for size in study.name.partition("-")[0].split("x")]


def _shares_of_peak(study: Study, gflops: float) -> list[Figure]:
    tokens, channels, slots = _sizes_of(study)
    least = 4e-3 * tokens * channels * slots / gflops
    shares = [least / time for time in study.finalists[study.winner]]
    return [Figure("of_peak", study.name, study.target, study.kind, shares)]


def merge(folder: Path, peak_gflops: Callable[[], float] | None, out: Path) -> None:
    runs = read_all([folder])
    studies = sorted((study for run in runs for study in run.studies), key=_sizes_of)
    figures = []
    if peak_gflops is not None:
        gflops = peak_gflops()
        figures = [figure for study in studies for figure in _shares_of_peak(study, gflops)]
    write(out, figures, studies, replace(origin.here(), machine=runs[-1].origin.machine))


def tune(options: Sequence[str], peak_gflops: Callable[[], float] | None, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _tool("tune", *options, "--out", folder)
        merge(Path(folder), peak_gflops, out)


def _bytes_added(folder: Path) -> int:
    sizes = []
    for used in ("0", "op_create, op_workspace_size, op_run, op_destroy"):
        program = f'#include "op.h"\nint main(void) {{ void* volatile used[] = {{{used}}}; }}'
        link = ["cc", "-s", "-I.", "-xc", "-", "-L.", "-lop", "-lstdc++", "-lm"]
        subprocess.run(link, input=program.encode(), cwd=folder, check=True)
        sizes.append((folder / "a.out").stat().st_size)
    return sizes[1] - sizes[0]


def sizes(out: Path) -> None:
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (target, options) in _SIZED.items():
            targets = ["--target", target] if target else []
            _tool("generate", "op", *options.split(), *targets, "--out", folder)
            added = _bytes_added(Path(folder))
            figures.append(Figure("size", name, target or X86, "compiled only", [added]))
    write(out, figures)
