"""What a Google Benchmark program writes with `--benchmark_out`."""

import re
import statistics
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from ..origin import UNKNOWN, Origin, machine
from ..results import OURS
from ..runs import Failure, Point, Run, grouped
from ..spread import QUARTILE, Spread
from .checks import check_numbers, check_version

SOURCE = "Google Benchmark"
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_NARROW_KERNELS = {"": "f32", "vnni": "int8"}
_OUR_NAME = re.compile(r"([a-z0-9]+)_?(\w*)/threads:([1-9]\d{0,5})/(.+)")
_HOW_IT_RAN = re.compile(
    r"/(real_time|(min_time|min_warmup_time|iterations|repeats):[\d.]+)(?=/|$)"
)


class _Context(BaseModel):
    host_name: str = UNKNOWN
    num_cpus: int | None = None
    hardware: str | None = None
    commit: str = UNKNOWN
    date: str = UNKNOWN
    built_from: str = UNKNOWN


class _Row(BaseModel):
    name: str
    run_name: str | None = None
    aggregate_name: str | None = None
    family_index: int = 0
    repetitions: int = 1
    real_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_message: str | None = None
    skip_message: str | None = None

    # The counters of extattn_bench.
    flops: float | None = None
    gflops: float | None = None
    bytes: float | None = None
    core_peak: float | None = None
    workspace_bytes: float | None = None
    D: float | None = None
    S: float | None = None

    @property
    def microseconds(self) -> float:
        if self.real_time is None:
            raise ValueError(f"{self.name}: has no real_time")
        return self.real_time * _MICROSECONDS[self.time_unit]


class _File(BaseModel):
    context: _Context
    benchmarks: list[_Row]


def read(name: str, data: dict[str, Any]) -> Run:
    file = _File.model_validate(data)
    check_version(data["context"].get("json_schema_version", 1), 1, "Google Benchmark's format")
    points, failures = [], []
    kept = [row for row in file.benchmarks if row.skip_message is None]
    kept.sort(key=lambda row: row.family_index)  # interleaving shuffles them
    for benchmark, rows in grouped(kept, lambda row: row.run_name or row.name).items():
        identity = _identify(benchmark)
        if messages := [row.error_message for row in rows if row.error_message is not None]:
            failures.append(Failure(*identity, messages[0]))
        else:
            points += _points(*identity, rows)
    context = file.context
    hardware = context.hardware or f"{context.num_cpus or UNKNOWN} CPUs"
    where = machine(hardware, context.host_name)
    origin = Origin(where, context.commit, context.date, context.built_from)
    return Run(name, SOURCE, origin, points, failures=failures)


def _identify(benchmark: str) -> tuple[str, str, str, int]:
    """The name, target, precision and threads."""
    if not (match := _OUR_NAME.fullmatch(_HOW_IT_RAN.sub("", benchmark))):
        return benchmark, UNKNOWN, UNKNOWN, 1
    target, kernels, threads, name = match.groups()
    return name, target, _NARROW_KERNELS.get(kernels, kernels), int(threads)


def _points(name: str, target: str, precision: str, threads: int, rows: list[_Row]) -> list[Point]:
    repeats = [row for row in rows if row.aggregate_name is None]
    values = [row.microseconds for row in repeats]
    if repeats:
        spread = Spread.of(values)
    else:
        aggregates = {row.aggregate_name: row for row in rows}
        if not (middle := aggregates.get("median") or aggregates.get("mean")):
            return []  # a fit of the complexity, which is not a time
        deviation = aggregates["stddev"].microseconds if "stddev" in aggregates else 0
        check_numbers(name, "time", [middle.microseconds])
        check_numbers(name, "deviation", [deviation])
        relative = QUARTILE * deviation / middle.microseconds
        repeats, spread = [middle], Spread.around(middle.microseconds, relative, middle.repetitions)

    facts = {}
    for counter in ("flops", "gflops", "bytes", "core_peak", "workspace_bytes", "D", "S"):
        if found := [value for row in repeats if (value := getattr(row, counter)) is not None]:
            facts[counter] = statistics.median(found)
    if gflops := facts.pop("gflops", None):
        facts.setdefault("flops", gflops * spread.median * 1e3)
    workspace = facts.pop("workspace_bytes", None)
    how = (OURS, precision, threads, "", facts)
    time = Point("time", name, target, "measured", values, *how, spread=spread)
    if workspace is None:
        return [time]
    return [time, replace(time, metric="memory", values=[workspace], spread=Spread.of([workspace]))]
