"""A mean with its standard error, and what it can decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, inf, sqrt
from statistics import mean, stdev

ERRORS = 2  # a figure decides a rule only from this many standard errors away


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        return cls(mean(values), stdev(values) / sqrt(len(values)) if len(values) > 1 else inf)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The two must come from different runs."""
        return Estimate(self.value - other.value, hypot(self.error, other.error))

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor))

    def __format__(self, spec: str) -> str:
        value = format(self.value, spec)
        return value if self.error == inf else f"{value} ± {self.error:{spec.lstrip('+')}}"

    def is_below(self, limit: float) -> bool | None:
        """None where the runs cannot decide."""
        return self.value < limit if abs(self.value - limit) > ERRORS * self.error else None

    def is_above(self, limit: float) -> bool | None:
        return (self * -1).is_below(-limit)
