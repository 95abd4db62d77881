"""What bench/cnns and bench/vits share: their options, and how a pretrained model is measured."""

import argparse
import functools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import extattn
from extattn.report.results import Figure, write

from . import in_onnx
from .cases import aligned
from .command import ROOT, measured, run, show
from .originals import Original
from .runner import OURS, PRECISIONS, ROUNDS, Runner, keep_freed_memory, time_bursts


def make_parser(
    command: str, description: str | None, seconds: float, rounds: int = ROUNDS
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=seconds, help="for each library and model")
    parser.add_argument("--rounds", type=int, default=rounds, help="the turns that each one takes")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    return parser


def record(measurements: Iterator[Figure], options: argparse.Namespace) -> None:
    """Sets the process up for timing, and only then draws on the measurements."""
    keep_freed_memory()
    torch.set_grad_enabled(False)
    torch.set_num_threads(options.threads)
    figures = [show(figure) for figure in measurements]
    if options.json:
        write(options.json, figures)


def short_name(model: str) -> str:
    return Path(model).name.partition(".")[0]


def _runners(folder: Path, threads: int, is_cnn: bool) -> Iterator[Runner]:
    """Ours start from a photo's pixels, and the peers from the network's input."""
    original = Original(folder)
    # A CNN's photo has the size that its input is cut from, as resizing would be much of its time.
    side = original.transform.transforms[0].size if is_cnn else 224
    photo = Image.open(ROOT / "examples/cat.png").convert("RGB").resize((side, side))
    prepared = original.prepare(photo)
    yield Runner("torch", "f32", functools.partial(original, prepared))
    inputs = [aligned(prepared.numpy())]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        in_onnx.export(original, inputs, path)
        # Our recipe for ONNX Runtime's int8 quantises only matrix products.
        yield from in_onnx.onnx_runtime(path, inputs, threads, quantises=not is_cnn)
        yield from in_onnx.open_vino(path, inputs, threads)
        yield in_onnx.calibrated_open_vino(path, inputs, threads)
    for precision in PRECISIONS:
        ours = extattn.Classifier(folder, precision=precision, threads=threads)
        yield Runner(OURS, precision, functools.partial(ours.logits, np.asarray(photo)))


def measure_speed(
    model: str, folder: Path, options: argparse.Namespace, *, is_cnn: bool
) -> Iterator[Figure]:
    # The report knows a whole model by this ending.
    name, threads = f"{short_name(model)}-model", options.threads
    runners = list(_runners(folder, threads, is_cnn))
    bursts = time_bursts(runners, options.seconds, lambda: None, options.rounds)
    want = np.asarray(runners[0].call())
    for r in runners:
        yield measured("time", name, bursts[r.name], r.precision, threads, r.library)
    # OpenVINO's int8 is calibrated on one photo, so its error would do it an injustice.
    for r in (r for r in runners[1:] if r.name != "openvino int8"):
        error = float(np.abs(np.asarray(r.call()) - want).max())
        yield measured("logit_error", name, [error], r.precision, threads, r.library)
    for precision in PRECISIONS:
        bench = ("bench", "--model", folder, "--seconds", 0)
        lines = [run(*bench, precision=precision, threads=threads)[0] for _ in range(3)]
        for what, key in (("load_time", "load_ms"), ("peak_memory", "peak_memory_bytes")):
            yield measured(what, name, (line[key] for line in lines), precision, threads)


def top_classes(
    model: str | Path, photos: Iterable[Path], precision: str, threads: int
) -> list[str]:
    arguments = ("classify", *photos, "--model", model, "--top", 1)
    lines = run(*arguments, precision=precision, threads=threads)
    return [line["top"][0]["label"] for line in lines]


def agreement(model: str, got: Sequence[str], want: Sequence[str], precision: str) -> Figure:
    same = [ours == theirs for ours, theirs in zip(got, want, strict=True)]
    name = f"{short_name(model)}, {len(same):,} photos"
    return measured("agreement", name, [np.mean(same)], precision)
