"""The targets and precisions that a workload was timed with, and the one to use."""

from dataclasses import dataclass

from .ratios import narrowness
from .results import OURS
from .runs import Point, Run, grouped
from .scope import Scope, runtime, scope_of
from .targets import DEFAULT

# A narrower precision has to save more than this share of the time to be worth its error.
CLOSE = 0.05


@dataclass(frozen=True)
class Choice:
    """Its options are measured times from one file, which differ only in target and precision."""

    run: Run
    scope: Scope
    options: list[Point]

    @property
    def least_time(self) -> float:
        return min(option.spread.median for option in self.options)

    @property
    def advised(self) -> Point:
        close = [o for o in self.options if o.spread.median <= (1 + CLOSE) * self.least_time]
        return min(close, key=lambda o: (narrowness(o.precision), o.spread.median))

    @property
    def names_targets(self) -> bool:
        return any(option.target != DEFAULT for option in self.options)


def _in_run(run: Run) -> list[Choice]:
    timed = [p for p in run.points if (p.metric, p.kind) == ("time", "measured") and p.is_ours]
    alike = grouped(timed, lambda p: (p.name, p.method, p.threads, p.variant))
    return [
        Choice(run, scope, options)
        for options in alike.values()
        if len(options) > 1 and (scope := scope_of(options[0]))
    ]


def _preference(choice: Choice) -> tuple[int, bool, bool, int]:
    first = choice.options[0]
    return first.threads, first.variant != OURS, not choice.names_targets, -len(choice.options)


def choices(runs: list[Run]) -> list[Choice]:
    """For the runs of one machine: one for each workload, with the most options on few threads."""
    newest_first = sorted(runs, key=lambda run: run.origin.date, reverse=True)
    found = [choice for run in newest_first for choice in _in_run(run)]
    each = grouped(found, lambda c: (c.scope, c.options[0].name, runtime(c.options[0])))
    return [min(alike, key=_preference) for alike in each.values()]


def columns(among: list[Choice]) -> list[tuple[str, str]]:
    """Each target and precision: the fastest target first, and in it the widest precision."""
    options = [(c.least_time / o.spread.median, o) for c in among for o in c.options]
    speeds = {
        target: max(speed for speed, _ in alike)
        for target, alike in grouped(options, lambda pair: pair[1].target).items()
    }
    pairs = {(option.target, option.precision) for _, option in options}
    return sorted(pairs, key=lambda p: (-speeds[p[0]], p[0], narrowness(p[1]), p[1]))
