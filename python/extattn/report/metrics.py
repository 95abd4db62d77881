"""What each metric means, and how its numbers are shown."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


def number(value: float) -> str:
    """Three significant digits, or the whole number."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def share(value: float) -> str:
    return f"{value:.0%}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if 0.1 <= ratio < 100 else f"{number(ratio)}x"


def duration(microseconds: float) -> str:
    for size, unit in ((1e6, "s"), (1e3, "ms")):
        if microseconds >= 0.9995 * size:
            return f"{number(microseconds / size)} {unit}"
    return f"{number(microseconds)} µs"


def millions(value: float) -> str:
    return f"{number(value / 1e6)} M"


def byte_count(value: float) -> str:
    power = min(3, int(math.log10(max(value, 1)) // 3))
    return f"{number(value / 1000**power)} {('B', 'KB', 'MB', 'GB')[power]}"


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str = ""
    better: Literal["lower", "higher"] | None = None
    show: Callable[[float], str] = number
    # The relative change that --compare lets pass, where that is not its threshold.
    tolerance: float | None = None
    # The words for a ratio above 1 and below it. Only a cost has them, and so a gain: a ratio
    # of two errors or of two accuracies is not one.
    gain: tuple[str, str] | None = None


_SPEED = ("faster", "slower")
_MEMORY = ("less memory", "more memory")

METRICS = {
    "time": Metric("µs for a call", "microseconds", "lower", gain=_SPEED),
    "cycles": Metric("Cycles", "cycles", "lower", gain=("fewer cycles", "more cycles")),
    "packets": Metric(
        "Packets executed", "packets", "lower", gain=("fewer packets", "more packets")
    ),
    "of_peak": Metric("Share of peak", "share", "higher", share),
    "multiply_adds_per_packet": Metric("Multiply-adds per packet", "per packet", "higher"),
    "registers": Metric("Registers", "registers"),
    "spill_bytes": Metric("Spills", "bytes", "lower", byte_count),
    "size": Metric("Size", "bytes", "lower", byte_count, gain=("smaller", "larger")),
    # A process's peak moves by whole pages, and rounding errors with the order of a sum.
    "memory": Metric("Extra memory", "bytes", "lower", byte_count, tolerance=0.25, gain=_MEMORY),
    "error": Metric("Error", "relative", "lower", "{:.1e}".format, tolerance=1.0),
    # Of whole models.
    "image_time": Metric("ms for an image", "milliseconds", "lower", gain=_SPEED),
    "parameters": Metric("Parameters", "parameters", show=millions),
    "multiply_adds": Metric("Multiply-adds", "multiply-adds", show=millions),
    "load_time": Metric("ms to load", "milliseconds", "lower", tolerance=1.0, gain=_SPEED),
    "peak_memory": Metric(
        "Peak memory", "bytes", "lower", byte_count, tolerance=0.25, gain=_MEMORY
    ),
    "logit_error": Metric("Largest error in a logit", "", "lower", "{:.1e}".format, tolerance=1.0),
    "agreement": Metric("Same top class", "share", "higher", "{:.1%}".format, tolerance=0.01),
    "accuracy": Metric("Top-1 accuracy", "share", "higher", "{:.2%}".format, tolerance=0.005),
}


def metric(name: str) -> Metric:
    return METRICS.get(name, Metric(name))
