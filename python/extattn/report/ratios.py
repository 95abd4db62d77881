"""extattn against its rivals, on one workload of one run."""

from collections.abc import Iterable
from dataclasses import dataclass

from .metrics import metric, times
from .runs import Point, grouped
from .spread import Spread

# Widest first.
PRECISIONS = ("f32", "bf16", "int8")


def narrowness(precision: str) -> int:
    return PRECISIONS.index(precision) if precision in PRECISIONS else len(PRECISIONS)


def as_wide_as(precision: str) -> tuple[str, ...]:
    """The precisions that a user who accepts this one would accept too."""
    if precision not in PRECISIONS:
        return (precision,)
    return PRECISIONS[: PRECISIONS.index(precision) + 1]


def advantage(ours: Point, rival: Point) -> Spread | None:
    """How many times less the first costs. None for a metric that is not a cost."""
    if not metric(ours.metric).gain or min(ours.spread.median, rival.spread.median) <= 0:
        return None
    return rival.spread.over(ours.spread)


def in_words(key: str, ratio: Spread) -> str:
    """Such as `1.25x slower`, for an advantage of 0.8 in time."""
    words = metric(key).gain
    assert words
    is_loss = ratio.median < 1
    return f"{times(1 / ratio.median if is_loss else ratio.median)} {words[is_loss]}"


@dataclass(frozen=True)
class Contest:
    ours: Point
    against: list[tuple[Point, Spread]]  # each rival, and our advantage over it

    @property
    def closest(self) -> tuple[Point, Spread]:
        return min(self.against, key=lambda pair: pair[1].median)


def contests(points: Iterable[Point]) -> list[Contest]:
    """One for each of our figures that has a rival of its precision or a wider one."""
    found = []
    for alike in grouped(points, lambda point: (point.setting, point.name)).values():
        rivals = [point for point in alike if not point.is_ours]
        for ours in (point for point in alike if point.is_ours):
            against = [
                (rival, ratio)
                for rival in rivals
                if rival.precision in as_wide_as(ours.precision)
                and (ratio := advantage(ours, rival))
            ]
            if against:
                found.append(Contest(ours, against))
    return found
