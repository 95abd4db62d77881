"""What is tuned: an operator with all its sizes fixed, and a batch."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..generate.request import FORM, UsageError, Value

# The names that bench/workloads.json has.
_SHORT_KEYS = {"B": "batch", "N": "tokens", "D": "channels", "S": "slots"}
_TYPES: dict[str, type[Value]] = {name: kind for name, (kind, _) in FORM.items()} | {
    "batch": int,
    "name": str,
}
_DEFAULTS: dict[str, Value] = {
    "form": "ea",
    "precision": "f32",
    "norm": "l2_softmax",
    "heads": 1,
    "head_mode": "full",
    "eps": 1e-9,
    "scale_by_tokens": False,
    "sa_heads": 1,
    "over": "tokens",
    "threads": 1,
    "batch": 1,
}
# The reference needs several copies of each array, in f64.
_MOST_VALUES = 1 << 27


@dataclass(frozen=True)
class Workload:
    name: str
    target: str
    given: dict[str, Value]  # less what has its default value

    def __getitem__(self, key: str) -> Any:
        defaults = _DEFAULTS | {"out_channels": self.given["channels"]}
        return self.given.get(key, defaults.get(key))

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.target}"

    @property
    def form(self) -> dict[str, Value]:
        return {name: value for name, value in self.given.items() if name != "batch"}

    def described(self) -> dict[str, Value]:
        """Each setting that a schedule is held to, with its default spelt out."""
        kept = ["form", "precision"]
        kept += [] if self["form"] == "sa" else ["norm", "heads", "head_mode"]
        kept += [] if self["form"] == "ea" else ["sa_heads"]
        return {name: self[name] for name in kept} | self.given


def _default_name(given: Mapping[str, Value]) -> str:
    sizes = [key for key in ("tokens", "channels", "slots") if key in given]
    others = (
        value if isinstance(value, str) else key if value is True else f"{key}{value}"
        for key, value in given.items()
        if key not in sizes
    )
    return "-".join(["x".join(str(given[key]) for key in sizes), *others])


def _check_size(workload: Workload) -> None:
    tokens, channels = workload["tokens"], max(workload["channels"], workload["out_channels"])
    scores = (workload["slots"] or 0) * workload["heads"]
    sizes = [workload["batch"] * tokens * channels, tokens * scores, channels * scores]
    if workload["form"] != "ea":
        sizes += [3 * channels**2, workload["batch"] * workload["sa_heads"] * tokens**2]
    if max(sizes) > _MOST_VALUES:
        raise UsageError(
            f"checking {workload.name} needs an array of {max(sizes)} values, and the most is "
            f"{_MOST_VALUES}: tune with fewer tokens or a smaller batch"
        )


def make(target: str, settings: Mapping[str, Any]) -> Workload:
    for key, value in settings.items():
        if key not in _TYPES:
            raise UsageError(f"a shape has no {key!r}; it may have {', '.join(_TYPES)}")
        if type(value) is not _TYPES[key] and (type(value), _TYPES[key]) != (int, float):
            raise UsageError(f"{key} must be of type {_TYPES[key].__name__}, not {value!r}")
    needed = ["tokens", "channels", *([] if settings.get("form") == "sa" else ["slots"])]
    if missing := [key for key in needed if key not in settings]:
        raise UsageError(f"a shape needs its {' and '.join(missing)}")
    if settings.get("batch", 1) < 1:
        raise UsageError(f"batch must be at least 1, not {settings['batch']}")
    if target == "hexagon":
        settings = {"precision": "int8", **settings}
    given = {
        key: settings[key]
        for key in _TYPES
        if key in settings and key != "name" and settings[key] != _DEFAULTS.get(key)
    }
    name = settings.get("name", _default_name(given))
    if not re.fullmatch(r"[\w+][\w.+-]{0,149}", name) and "name" in settings:
        raise UsageError(f"a name is letters, digits and . _ + -, so it cannot be {name!r}")
    workload = Workload(name, target, given)
    _check_size(workload)
    return workload


def read_shapes(path: Path, target: str, common: Mapping[str, Value]) -> list[Workload]:
    """`common` fills in what a shape leaves out."""
    try:
        shapes = json.loads(path.read_bytes())
        if not shapes or type(shapes) is not list or any(type(s) is not dict for s in shapes):
            raise UsageError("it must be a JSON list, with an object for each shape")
        workloads = [
            make(target, {**common, **{_SHORT_KEYS.get(k, k): v for k, v in shape.items()}})
            for shape in shapes
        ]
    except (OSError, ValueError, RecursionError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from error
    names: set[str] = set()
    for workload in workloads:
        if workload.name in names:
            raise UsageError(f"{path}: two shapes are called {workload.name}")
        names.add(workload.name)
    return workloads
