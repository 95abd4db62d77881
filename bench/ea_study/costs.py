"""Counts, memory and time of the full-size models in the library's kernels, on random weights."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from extattn.report.origin import cpu
from extattn.train import model_file, timing
from extattn.train.config import Preprocessing
from extattn.train.model import Model
from extattn.train.network import Classifier

from .designs import (
    EA,
    KINDS,
    MOBILEVIT_SIDE,
    MOBILEVITS,
    PRECISIONS,
    SA,
    SMALL,
    VIT_B,
    VIT_B_SIDES,
)
from .networks import mobilevit
from .records import Record, Records

ROUNDS, SECONDS = 5, 0.5
_SIZES = ("tokens", "parameters", "multiply_adds", "peak_memory_bytes", "workspace_bytes")
_LABELS = [str(index) for index in range(1000)]


def _case(model: str, kind: str, side: int, precision: str = "f32") -> Record:
    return {"model": model, "kind": kind, "side": side, "precision": precision}


def _side_by_side() -> list[list[Record]]:
    return [
        [_case("ViT-B", kind, side, precision) for kind in KINDS]
        for side in VIT_B_SIDES
        for precision in PRECISIONS
    ]


def _built(case: Record) -> Model:
    kind, side = case["kind"], case["side"]
    if case["model"] in MOBILEVITS:
        return mobilevit(MOBILEVITS[case["model"]], kind, side, _LABELS)
    return Classifier(VIT_B[kind], Preprocessing(side, side), _LABELS)


def _rounds(program: Path, cases: list[Record], rounds: int, seconds: float) -> list[list[Record]]:
    """Each case's lines. They take turns, so that a slow spell of the machine falls on all."""
    lines: list[list[Record]] = [[] for _ in cases]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(cases))]
        for case, path in zip(cases, paths, strict=True):
            model_file.save(_built(case), path)
        for _ in range(rounds):
            for case, path, own in zip(cases, paths, lines, strict=True):
                own.append(timing.bench(program, path, case["precision"], seconds))
    return lines


def _hardware(line: Record) -> Record:
    return {"target": line["target"], "hardware": cpu()}


def sizes(records: Records, program: Path) -> Iterator[Record]:
    """None of these depends on how busy the machine is."""
    cases = [
        *(case for group in _side_by_side() for case in group),
        *(_case("ViT-B", kind, SMALL) for kind in VIT_B if kind not in KINDS),
        *(_case(model, kind, MOBILEVIT_SIDE) for model in MOBILEVITS for kind in (SA, EA)),
    ]
    for case in cases:
        if records.where(part="sizes", **case):
            continue
        ((line,),) = _rounds(program, [case], 1, 0)
        yield case | {key: line[key] for key in _SIZES} | _hardware(line)


def speed(records: Records, program: Path) -> Iterator[Record]:
    for cases in _side_by_side():
        if all(records.where(part="speed", **case) for case in cases):
            continue
        for case, lines in zip(cases, _rounds(program, cases, ROUNDS, SECONDS), strict=True):
            times = [round(line["median_ms"], 3) for line in lines]
            yield case | {"ms": times} | _hardware(lines[0])
