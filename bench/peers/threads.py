"""Default threads against one thread, alone and where other threads want the cores."""

import argparse
import contextlib
import functools
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import extattn
from extattn.report.results import Figure, write

from .command import measured
from .runner import Runner, keep_freed_memory, time_bursts

CPUS = len(os.sched_getaffinity(0))
THREADS = (1, CPUS)
SHAPES = {"small": (197, 192), "medium": (784, 192), "large": (4096, 384)}  # (N, D), with S = 64
PROCESSES = 4

Times = dict[str, list[float]]
Step = Callable[[Any], Any]


def _nothing(_channels: int) -> Step:
    return lambda x: x


def _torch_linear(channels: int) -> Step:
    import torch  # late, so that OMP_PROC_BIND meets it in a new process

    linear = torch.nn.Linear(channels, channels).requires_grad_(False)
    return lambda x: linear(torch.from_numpy(x)).numpy()


def _with_torch_loaded(channels: int) -> Step:
    _torch_linear(channels)
    return _nothing(channels)


def _numpy_product(channels: int) -> Step:
    matrix = np.eye(channels, dtype=np.float32)
    return lambda x: x @ matrix


def _time_operator(make_step: Callable[[int], Step], shape: str, seconds: float) -> Times:
    """The step's time counts too, since a pool can slow the library that follows it."""
    keep_freed_memory()
    tokens, channels = SHAPES[shape]
    step, random = make_step(channels), np.random.default_rng(0)
    x, mk = (random.standard_normal(s, np.float32) for s in ((1, tokens, channels), (64, channels)))

    def runner(threads: int) -> Runner:
        op = extattn.ExternalAttention(mk, mk.T, threads=1 if threads == 1 else 0)
        return Runner(str(threads), "f32", lambda: op(step(x)))

    return time_bursts([runner(threads) for threads in THREADS], seconds, lambda: None)


@contextlib.contextmanager
def _busy_cores() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(CPUS):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        yield


def _time_on_busy_cores(shape: str, seconds: float) -> Times:
    with _busy_cores():
        return _time_operator(_nothing, shape, seconds)


def _time_bound(shape: str, seconds: float) -> Times:
    with (
        mock.patch.dict(os.environ, OMP_PROC_BIND="close"),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(_time_operator, (_with_torch_loaded, shape, seconds))


def _images_in(seconds: float, threads: int) -> int:
    classifier = extattn.Classifier("cifar10", threads=1 if threads == 1 else 0)
    pixels, images = np.zeros((32, 32, 3), np.uint8), 0
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        classifier(pixels)
        images += 1
    return images


def _time_processes(seconds: float) -> Times:
    times: Times = {f"{threads} f32": [] for threads in THREADS}
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        pool.starmap(_images_in, [(0.5, 1)] * PROCESSES, chunksize=1)
        for threads in THREADS * 5:
            start = time.perf_counter()
            images = pool.starmap(_images_in, [(seconds / 3, threads)] * PROCESSES, chunksize=1)
            times[f"{threads} f32"].append(1e6 * (time.perf_counter() - start) / sum(images))
    return times


def _cases() -> dict[str, Callable[[float], Times]]:
    settings: dict[str, Callable[[str, float], Times]] = {
        "Alone": functools.partial(_time_operator, _nothing),
        "After nn.Linear": functools.partial(_time_operator, _torch_linear),
        "After a NumPy product": functools.partial(_time_operator, _numpy_product),
        "Every core busy": _time_on_busy_cores,
        "Under OMP_PROC_BIND=close": _time_bound,
    }
    cases: dict[str, Callable[[float], Times]] = {
        f"{setting}: {shape}": functools.partial(timing, shape)
        for setting, timing in settings.items()
        for shape in SHAPES
    }
    return cases | {f"In {PROCESSES} processes at once: cifar10-model": _time_processes}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/threads", description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the cases with this in the name"
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    if CPUS == 1:
        sys.exit("bench/threads: this process may use only one CPU")
    figures: list[Figure] = []
    for name, timing in _cases().items():
        if options.only in name:
            for threads, times in zip(THREADS, timing(options.seconds).values(), strict=True):
                figures.append(measured("time", name, times, "f32", threads))
            one, default = (np.median(figure.values) for figure in figures[-2:])
            print(f"{name}: {one:.0f} µs on one thread, {default:.0f} µs by default", flush=True)
    if options.json:
        write(options.json, figures)


if __name__ == "__main__":
    main()
