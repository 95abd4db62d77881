"""The results format of docs/formats.md, and its writer. It needs only the standard library."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from .files import write_text
from .origin import Origin, here

VERSION = 1
OURS = "extattn"
TRAINING = "forward and backward"  # how the method of a training step starts

Kind = Literal["measured", "emulated", "modelled", "compiled only"]
State = Literal["ok", "wrong", "crashed", "timed out", "refused", "interrupted"]


@dataclass(frozen=True)
class Figure:
    metric: str
    name: str  # the workload, kernel, loop or library
    target: str
    kind: Kind
    values: list[float]  # one for each repeat
    variant: str = OURS  # or a rival: a peer, or another schedule
    precision: str = "f32"
    threads: int = 1
    method: str = ""  # the model, emulator or compiler, and the hardware that it stands for
    facts: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    state: State
    value: float | None = None  # in the study's metric
    parameters: dict[str, bool | int | float | str] = field(default_factory=dict)
    seconds: float | None = None  # from the study's start to this trial's end


@dataclass(frozen=True)
class Study:
    metric: str
    name: str
    target: str
    kind: Kind
    trials: list[Trial]  # in order
    finalists: dict[str, list[float]] = field(default_factory=dict)  # each one's repeats
    winner: str = "default"
    precision: str = "f32"
    threads: int = 1
    method: str = ""


def write(
    path: Path,
    figures: Iterable[Figure] = (),
    studies: Iterable[Study] = (),
    origin: Origin | None = None,
) -> None:
    """Without an origin, it records this machine, the checkout's commit and the time."""
    header = {"extattn_results": VERSION, **asdict(origin or here())}
    members = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in header.items()]
    members += [f'"figures": {_one_a_line(figures)}', f'"studies": {_one_a_line(studies)}']
    write_text(path, "{\n" + ",\n".join(members) + "\n}\n")


def _one_a_line(entries: Iterable[Figure | Study]) -> str:
    """So that committed results give a short diff."""
    lines = (f"\n {json.dumps(asdict(entry), allow_nan=False)}" for entry in entries)
    return f"[{','.join(lines)}\n]"
