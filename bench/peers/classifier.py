"""The CIFAR-10 model's forward pass: the command's own timing, and the peers'."""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from extattn.train.model_file import load

from . import in_onnx
from .cases import aligned
from .command import ROOT, run
from .runner import OURS, PRECISIONS, time_bursts
from .summary import Timing

NAME = "cifar10-model"
MODEL = ROOT / "models/cifar10.safetensors"


def _time_command(precision: str, threads: int, seconds: float) -> float:
    arguments = ("bench", "--model", MODEL, "--seconds", seconds)
    (line,) = run(*arguments, precision=precision, threads=threads)
    return 1e3 * float(line["median_ms"])


def measure(threads: int, seconds: float) -> list[Timing]:
    """The errors are those of the peers' logits. `extattn eval` is what measures ours."""
    network = load(MODEL).eval()
    inputs = [aligned(np.random.default_rng(0).random((1, 3, 32, 32)))]
    want = network(torch.from_numpy(inputs[0])).numpy()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        in_onnx.export(network, inputs, path)
        peers = [
            *in_onnx.onnx_runtime(path, inputs, threads),
            *in_onnx.open_vino(path, inputs, threads),
        ]

    bursts: dict[str, list[float]] = defaultdict(list)
    for _ in range(3):
        for name, times in time_bursts(peers, seconds, lambda: None).items():
            bursts[name] += times
        for precision in PRECISIONS:
            bursts[precision].append(_time_command(precision, threads, seconds))

    def timing(library: str, precision: str, key: str, error: float | None) -> Timing:
        return Timing(NAME, library, precision, statistics.median(bursts[key]), error, bursts[key])

    errors = [float(np.linalg.norm(p.call() - want) / np.linalg.norm(want)) for p in peers]
    return [
        *(timing(p.library, p.precision, p.name, e) for p, e in zip(peers, errors, strict=True)),
        *(timing(OURS, precision, precision, None) for precision in PRECISIONS),
    ]
