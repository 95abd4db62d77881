"""Looks for cliffs: shapes where extattn loses to eager PyTorch, or a narrow type to f32."""

import argparse
import math
import random
import statistics
import sys
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import torch

import reference
from extattn.report.results import Figure, write

from . import in_numpy, in_torch
from .cases import make_case
from .runner import OURS, PRECISIONS, Runner, keep_freed_memory

Shape = dict[str, Any]
Times = dict[str, float]

NORMS = ("l2_softmax", "softmax_l1", "slot_softmax_l1", "softmax", "slot_softmax")
EAGER = "torch f32"
MOST_MULTIPLY_ADDS = 2 * 10**8
LEAST_MICROSECONDS = 10  # a shorter call is mostly Python
NARROW_ALLOWANCE = 1.1

# Shapes that are hard for a library that works sample by sample.
HARD: list[Shape] = [
    *({"B": 2048, "N": 1, "D": 128, "S": slots} for slots in (16, 40, 100)),
    {"B": 2048, "N": 1, "D": 128, "S": 64, "live_share": 1.0},
    {"B": 512, "N": 4, "D": 128, "S": 16},
    {"B": 4, "N": 1024, "D": 256, "S": 16, "layout": "channels_first", "live_share": 0.7},
]


def random_shape(rng: random.Random) -> Shape:
    def size(least: int, most: int) -> int:
        drawn = math.exp(rng.uniform(math.log(least), math.log(most)))
        return 2 ** round(math.log2(drawn)) if rng.random() < 0.5 else round(drawn)

    heads = rng.choice((1, 1, 1, 2, 4, 8))
    shape: Shape = {"B": size(1, 2048), "N": size(1, 8192), "D": heads * size(8, 1024 // heads)}
    shape |= {"S": size(4, 256), "norm": rng.choice(NORMS)}
    if heads > 1:
        shape |= {"heads": heads, "head_mode": rng.choice(("full", "split", "shared"))}
    if rng.random() < 0.25:
        shape["layout"] = "channels_first"
    shape |= rng.choice(({}, {}, {}, {"ragged": True}, {"live_share": 0.7}))
    work = shape["B"] * shape["N"] * shape["D"] * max(shape["S"], 32) * heads
    return shape if work <= MOST_MULTIPLY_ADDS else random_shape(rng)


def name_of(shape: Shape) -> str:
    return ", ".join(f"{k} {v}" if not isinstance(v, str) else v for k, v in shape.items())


def fastest_bursts(runners: list[Runner]) -> Times:
    """The libraries take turns. The best burst is the one that the machine disturbed least."""
    calls = {r.name: math.ceil(1e-3 / timeit.timeit(r.call, number=1)) for r in runners}
    bursts = [
        {r.name: 1e6 * timeit.timeit(r.call, number=calls[r.name]) / calls[r.name] for r in runners}
        for _ in range(5)
    ]
    return {r.name: min(burst[r.name] for burst in bursts) for r in runners}


def measure(shape: Shape) -> Times:
    case = make_case({"name": name_of(shape), "norm": NORMS[0], **shape}, 1)
    ours = [in_numpy.ours(case, precision, 1) for precision in PRECISIONS]
    got, want, mask = case.compare(np.asarray(ours[0].call()))
    if not np.linalg.norm(got - want) <= reference.TOLERANCE["f32"] * np.linalg.norm(want):
        sys.exit(f"extattn is wrong on {case.name}: {reference.error(got, want, mask):.2g}")
    return fastest_bursts([next(in_torch.peers(case, "cpu", False)), *ours])


def over_eager(times: Times) -> float:
    return times[EAGER] / times[f"{OURS} f32"]


def narrow_over_f32(times: Times) -> float:
    return max(times[f"{OURS} {each}"] for each in PRECISIONS[1:]) / times[f"{OURS} f32"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/sweep", description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=14)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the hard and worst shapes")
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)

    rng = random.Random(options.seed)
    shapes = HARD + [random_shape(rng) for _ in range(options.count)]
    every = {name_of(shape): measure(shape) for shape in shapes}
    long = {n: times for n, times in every.items() if times[f"{OURS} f32"] > LEAST_MICROSECONDS}
    slower = [name for name, times in long.items() if over_eager(times) < 1]
    no_gain = [name for name, times in long.items() if narrow_over_f32(times) > NARROW_ALLOWANCE]
    worst = [
        min(long, key=lambda name: over_eager(long[name])),
        max(long, key=lambda name: narrow_over_f32(long[name])),
    ]
    shown = dict.fromkeys([*map(name_of, HARD), *worst])
    for name in shown | dict.fromkeys(slower + no_gain):
        print(f"{name}: " + ", ".join(f"{k} {v:.0f} µs" for k, v in every[name].items()))
    mean = statistics.geometric_mean(map(over_eager, long.values()))
    print(f"{len(long)} calls take over {LEAST_MICROSECONDS} µs, at {mean:.2f}x eager's speed.")
    print(f"{len(slower)} lose to eager. In {len(no_gain)}, a narrow type is 10% slower than f32.")
    if options.json:
        timed = ((name, each.split(), t) for name in shown for each, t in every[name].items())
        write(
            options.json,
            (
                Figure("time", name, "cpu", "measured", [time], library, precision)
                for name, (library, precision), time in timed
            ),
        )


if __name__ == "__main__":
    main()
