"""From timings to ratios and a table."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from extattn.report.ratios import as_wide_as

from .runner import OURS


class Timing(NamedTuple):
    workload: str
    library: str
    precision: str
    microseconds: float
    error: float | None
    bursts: Sequence[float] = ()

    @property
    def is_ours(self) -> bool:
        return self.library.startswith(OURS)


def ratios(timings: list[Timing]) -> dict[str, float]:
    """How many times longer a peer takes on one workload than extattn's first interface."""
    peers = [t for t in timings if not t.is_ours]
    interface = next(t.library for t in timings if t.is_ours)
    found = {}
    for ours in (t for t in timings if t.library == interface):
        fastest = min(t.microseconds for t in peers if t.precision in as_wide_as(ours.precision))
        found[f"fastest / {ours.precision}"] = fastest / ours.microseconds
        if ours.precision == "f32":
            for peer in (
                t for t in peers if t.library.startswith("torch") and t.precision == "f32"
            ):
                found[f"{peer.library} / f32"] = peer.microseconds / ours.microseconds
    return found


def geometric_means(workloads: list[list[Timing]]) -> dict[str, float]:
    each = [ratios(timings) for timings in workloads]
    return {key: statistics.geometric_mean(r[key] for r in each) for key in each[0]} if each else {}


def heading(timings: list[Timing]) -> str:
    names = ["µs", *(f"{t.library} {t.precision}" for t in timings), *ratios(timings)]
    return f"| {' | '.join(names)} |\n{'|---' * len(names)}|"


def row(timings: list[Timing]) -> str:
    cells = [f"{t.microseconds:.0f}" for t in timings]
    cells += [f"{ratio:.2f}" for ratio in ratios(timings).values()]
    return f"| {timings[0].workload:16} | {' | '.join(cell.rjust(5) for cell in cells)} |"
