"""The default model in int8 through each interface, and the CIFAR-10 model's accuracy."""

import argparse
import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import extattn
from extattn.report.results import Figure, write

from .command import ROOT, measured, run, show
from .runner import PRECISIONS, Runner, time_bursts

# Each with the number of files in its folder.
SIZES = {(32, 32): 200, (640, 480): 40, (4000, 3000): 10}
PRECISION = "int8"


def measure_times(size: tuple[int, int], files: int) -> Iterator[Figure]:
    photo = Image.open(ROOT / "examples/cat.png").convert("RGB").resize(size)
    classifier = extattn.Classifier(precision=PRECISION, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        first = Path(folder, "0.jpg")
        photo.save(first, quality=90)
        for number in range(1, files):
            os.link(first, first.with_stem(str(number)))
        calls = {
            f"Python, {mode} pixels": functools.partial(classifier, np.asarray(photo.convert(mode)))
            for mode in ("RGB", "RGBA")
        }
        each = "Command, each JPEG of a folder"
        for way, arguments in {
            each: [folder],
            f"{each}, decoded in full": [folder, "--full-decode"],
            "Command, one JPEG, start to exit": [str(first)],
        }.items():
            calls[way] = functools.partial(run, "classify", *arguments, precision=PRECISION)
        runners = [Runner(way, PRECISION, call) for way, call in calls.items()]
        bursts = time_bursts(runners, 0.3, lambda: None)
    for runner in runners:
        times = np.array(bursts[runner.name]) / (files if runner.library.startswith(each) else 1)
        name = f"{size[0]} x {size[1]}: {runner.library}"
        yield measured("image_time", name, times / 1000, PRECISION)


def measure_accuracy(folder: Path) -> Iterator[Figure]:
    for precision in PRECISIONS:
        (line,) = run("eval", folder, "--model", "cifar10", "--slot-images", 0, precision=precision)
        name = f"cifar10, {line['images']:,} images"
        yield measured("accuracy", name, [line["top1"]], precision)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/interfaces", description=__doc__)
    parser.add_argument(
        "--labelled", type=Path, help="CIFAR-10's test images, in a folder for each class"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    figures = [show(f) for size, files in SIZES.items() for f in measure_times(size, files)]
    if options.labelled:
        figures += map(show, measure_accuracy(options.labelled))
    if options.json:
        write(options.json, figures)


if __name__ == "__main__":
    main()
