"""The last round. Trials were timed minutes apart, and the best of them was partly lucky."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from .schedule import Parameters
from .search import say
from .trial import Bench, TrialError

DEFAULT = "default"
ROUNDS = 15
# Two equal schedules reach 13 of 15 once in 270 times.
LEAST_WINS = 13 / 15
LEAST_GAIN = 1.02


def time_in_turns(bench: Bench, finalists: Mapping[str, Parameters]) -> dict[str, list[float]]:
    """Each is checked again. One that fails, even once, is left out, unless it is the default."""
    programs: dict[str, Path] = {}
    values: dict[str, list[float]] = {}

    def leave_out(name: str, error: TrialError) -> None:
        if name == DEFAULT:
            raise error
        say(f"{name} is left out: {error.state}: {str(error)[-200:]}")
        programs.pop(name, None)
        values.pop(name, None)

    for name, parameters in finalists.items():
        try:
            programs[name] = bench.program(parameters)
        except TrialError as error:
            leave_out(name, error)
    for turn in range(1 if bench.meter.proxy else ROUNDS):
        for name in list(programs)[:: -1 if turn % 2 else 1]:
            try:
                values.setdefault(name, []).append(bench.score(programs[name], checks=turn == 0))
            except TrialError as error:
                leave_out(name, error)
    return values


def gain(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """From each round's ratio, which a drift of the machine leaves alone."""
    return statistics.median(other / own for own, other in zip(ours, theirs, strict=True))


def choose(values: Mapping[str, Sequence[float]], candidates: Sequence[str]) -> str:
    default = values[DEFAULT]

    def clears_the_noise(name: str) -> bool:
        wins = sum(own < other for own, other in zip(values[name], default, strict=True))
        return wins / len(default) >= LEAST_WINS and gain(values[name], default) >= LEAST_GAIN

    better = [name for name in candidates if name in values and clears_the_noise(name)]
    return max(better, key=lambda name: gain(values[name], default), default=DEFAULT)
