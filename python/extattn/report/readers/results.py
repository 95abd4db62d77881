"""The results format, which the tuner, the models and the emulators write."""

from typing import Any

from pydantic import BaseModel

from ..origin import UNKNOWN, Origin
from ..results import VERSION, Figure, Study
from ..runs import Point, Run
from .checks import check_numbers, check_version


class _File(BaseModel):
    machine: str
    commit: str = UNKNOWN
    date: str = UNKNOWN
    built_from: str = UNKNOWN
    figures: list[Figure] = []
    studies: list[Study] = []


def read(name: str, data: dict[str, Any]) -> Run:
    check_version(data["extattn_results"], VERSION, "the results format")
    file = _File.model_validate(data)
    for figure in file.figures:
        _check_repeats(figure, figure.values)
    for study in file.studies:
        for values in study.finalists.values():
            _check_repeats(study, values)
        for trial in study.trials:
            check_numbers(study.name, "seconds", [trial.seconds or 0])
            if trial.state == "ok":
                _check_repeats(study, [] if trial.value is None else [trial.value])
    origin = Origin(file.machine, file.commit, file.date, file.built_from)
    return Run(name, "results", origin, [Point.of(f) for f in file.figures], file.studies)


def _check_repeats(entry: Figure | Study, values: list[float]) -> None:
    if not values:
        raise ValueError(f"{entry.name}: a value of {entry.metric} is missing")
    check_numbers(entry.name, entry.metric, values)
