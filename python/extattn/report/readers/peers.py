"""What `bench/compare --json` writes."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, PositiveInt

from ..origin import UNKNOWN, Origin, machine
from ..results import Figure
from ..runs import Point, Run
from .checks import Amount, Positive, check_version

VERSION = 1
SOURCE = "bench/compare"


class _Timing(BaseModel):
    workload: str
    library: str
    precision: str
    microseconds: Positive
    error: Amount | None = None
    bursts: list[Positive] = []


class _File(BaseModel):
    hardware: str
    host_name: str | None = None
    commit: str = UNKNOWN
    date: str = UNKNOWN
    built_from: str = UNKNOWN
    versions: dict[str, str] = {}
    device: str
    threads: PositiveInt
    batch_factor: PositiveInt = 1
    multiply_adds: dict[str, Amount] = {}
    shapes: dict[str, dict[str, Amount]] = {}
    timings: list[_Timing]
    extra_bytes: dict[str, float] = {}
    extra_bytes_workload: str = "the largest N"


def read(name: str, data: dict[str, Any]) -> Run:
    check_version(data["format"], VERSION, "bench/compare's format")
    file = _File.model_validate(data)
    method = "" if file.batch_factor == 1 else f"{file.batch_factor}x batch"
    figures = []
    for timing in file.timings:
        work = file.multiply_adds.get(timing.workload)
        time = Figure(
            metric="time",
            name=timing.workload,
            target=file.device,
            kind="measured",
            values=timing.bursts or [timing.microseconds],
            variant=timing.library,
            precision=timing.precision,
            threads=file.threads,
            method=method,
            facts=file.shapes.get(timing.workload, {}) | ({"flops": 2 * work} if work else {}),
        )
        figures.append(time)
        if timing.error is not None:
            figures.append(replace(time, metric="error", values=[timing.error]))
    for library, extra in file.extra_bytes.items():
        # It is a difference between two readings, and can fall just under zero.
        what = ("memory", file.extra_bytes_workload, file.device)
        figures.append(Figure(*what, "measured", [max(extra, 0)], library))
    origin = Origin(machine(file.hardware, file.host_name), file.commit, file.date, file.built_from)
    return Run(name, SOURCE, origin, [Point.of(f) for f in figures], versions=file.versions)
