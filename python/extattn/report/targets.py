"""What a figure's `target` may hold in place of one target's name."""

from dataclasses import replace

from .origin import UNKNOWN
from .runs import Run

DEFAULT = "cpu"  # whichever target extattn chose for that CPU
X86 = "x86-64"  # a library that holds the kernels of each of these
X86_TARGETS = ("avx512", "avx2", "baseline")

_FORMER_NAMES = {"all three": X86}


def named_by(target: str) -> tuple[str, ...]:
    return {X86: X86_TARGETS, DEFAULT: (), UNKNOWN: ()}.get(target, (target,))


def with_present_names(run: Run) -> Run:
    points = [replace(p, target=_FORMER_NAMES.get(p.target, p.target)) for p in run.points]
    return replace(run, points=points)
