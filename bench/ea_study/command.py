"""Measure what External Attention buys, and write a page about it.

Only what the data file lacks is measured, so the same command goes on after an interrupt.
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from extattn.train.console import check_writable, errors_in_one_line, warn, within
from extattn.train.files import write_whole

from . import costs, page, training
from .designs import DESIGNS
from .provenance import ROOT, clean_commit
from .records import Record, Records
from .results import Results

PARTS = ("training", "sizes", "speed")
DATA = Path(__file__).with_name("records.jsonl")
PAGE = ROOT / "docs/what-ea-buys.md"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("bench/study", description=__doc__)
    add = parser.add_argument
    add("--train", type=Path, help="a folder per class")
    add("--test", type=Path, help="other images of the same classes")
    add("--transfer", type=Path, help="a folder per class, to fine-tune on")
    add("--seeds", type=within(int, 0, 2**32), nargs="+", default=[0, 1, 2])
    add("--only", choices=(*PARTS, "page"), help="measure one part, or only write the page")
    add("--data", type=Path, default=DATA, help="the records (default: %(default)s)")
    add("--page", type=Path, default=PAGE, help="the page to write (default: %(default)s)")
    add(
        "--program",
        type=Path,
        default=ROOT / "build/release/bin/extattn",
        help="the extattn command, built from this commit (default: %(default)s)",
    )
    return parser


def _train(arguments: argparse.Namespace, records: Records) -> Iterator[Record]:
    # Seed by seed, so that a study that is cut short still compares every design.
    missing = [
        (design, seed)
        for seed in dict.fromkeys(arguments.seeds)
        for design in DESIGNS
        if not records.where(part="training", seed=seed, **asdict(design))
    ]
    if not missing:
        return
    if not (arguments.train and arguments.test and arguments.transfer):
        raise ValueError(f"{len(missing)} runs are missing: give --train, --test and --transfer")
    task = training.main_task(arguments.train, arguments.test)
    other_task = training.transfer_task(arguments.transfer)
    for key, given in (("images", task), ("other_images", other_task)):
        if any(run[key] != given.describe() for run in records.all if key in run):
            raise ValueError(f"{records.path} has runs on other images: choose another --data")
    for number, (design, seed) in enumerate(missing, 1):
        record = training.run(design, seed, task, other_task)
        warn(f"{number}/{len(missing)}  {design}  top-1 {record['top1']:.4f}")
        yield record


def _measure(part: str, arguments: argparse.Namespace, records: Records) -> None:
    outputs = arguments.data, arguments.page
    commit = clean_commit(outputs)
    if part == "training":
        measured = _train(arguments, records)
    else:
        measured = (costs.sizes if part == "sizes" else costs.speed)(records, arguments.program)
    for record in measured:
        if clean_commit(outputs) != commit:
            raise ValueError(f"the checkout has left commit {commit}: run the command again")
        records.add({"part": part} | record | {"commit": commit})


def main(argv: list[str]) -> None:
    parser = _parser()
    arguments = parser.parse_args(argv)
    for path in (arguments.data, arguments.page):
        check_writable(parser, path)
    with errors_in_one_line(parser):
        records = Records(arguments.data)
        for part in PARTS:
            if arguments.only in (None, part):
                _measure(part, arguments, records)
        write_whole(arguments.page, page.render(Results(records)).encode())
        print(f"wrote {arguments.page}")
