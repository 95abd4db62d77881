"""Times `python -m extattn train` as it is, and with its attention left to PyTorch."""

import contextlib
import io
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from extattn.torch import kernels, self_attention
from extattn.train import command

from .runner import OURS

NAME = "train-command-model"
_IMAGES, _CLASSES, _ROUNDS = 2048, 8, 5


def _write_images(folder: Path) -> None:
    random = np.random.default_rng(0)
    for index in range(_IMAGES):
        path = folder / str(index % _CLASSES) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(path)


def _time_command(folder: Path, has_kernels: bool) -> float:
    options = ["--epochs=1", "--batch=128", "--validation=0", f"--out={folder / 'model'}"]
    most_unfused = self_attention._MOST_UNFUSED_TOKENS if has_kernels else 0
    start = time.perf_counter()
    with (
        mock.patch.object(kernels, "_HAS_EXTENSION", has_kernels),
        mock.patch.object(self_attention, "_MOST_UNFUSED_TOKENS", most_unfused),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        command.main([str(folder / "images"), *options])
    return 1e6 * (time.perf_counter() - start)


def measure() -> dict[str, list[float]]:
    """The microseconds of one epoch from scratch, with reading the images and saving the model."""
    with tempfile.TemporaryDirectory() as name:
        _write_images(Path(name, "images"))
        # The first round pays for the imports.
        rounds = [
            [_time_command(Path(name), each) for each in (False, True)] for _ in range(_ROUNDS + 1)
        ][1:]
    return {"torch": [each[0] for each in rounds], OURS: [each[1] for each in rounds]}
