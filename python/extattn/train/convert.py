"""Convert a model's self-attention blocks to EA or hybrid, by distillation on unlabelled photos."""

import argparse
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from . import model_file, options, timing
from .checkpoint import Checkpoint
from .config import Block
from .console import check_writable, errors_in_one_line, warn
from .data import Examples, hold_out, load_photos
from .distil import distillation_loss, match_mean_outputs, with_blocks_replaced
from .evaluate import outputs_of
from .fit import Settings, fit
from .hardware import best_device
from .network import Classifier

DEFAULTS = Settings(epochs=2, batch=8, learning_rate=5e-4, weight_decay=0.0)
_PHOTOS_FOR_A_MEAN = 32


def stage(text: str) -> list[int]:
    """Such as 0,2,4-7."""
    blocks: list[int] = []
    for part in text.split(","):
        first, dash, last = part.partition("-")
        if not int(first) <= int(last if dash else first) < 1024:
            raise ValueError(part)
        blocks += range(int(first), int(last if dash else first) + 1)
    return blocks


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m extattn convert", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of images, searched to any depth")
    parser.add_argument("--model", type=Path, required=True, help="a ViT's folder, or a model file")
    parser.add_argument("--out", type=Path, required=True, help="the model file to write")
    parser.add_argument(
        "--blocks",
        type=stage,
        nargs="+",
        required=True,
        metavar="STAGE",
        help="counted from 0. `0 1,2 3-5` converts six in three stages, and reports on each",
    )
    parser.add_argument(
        "--program",
        type=Path,
        default=timing.find_program(),
        help="the extattn command, which times each stage (default: %(default)s)",
    )
    options.add_decoding(parser)
    options.add_settings(parser)
    options.add_form(parser).add_argument(
        "--to", choices=("external", "hybrid"), default="external", help="default: %(default)s"
    )
    return parser


def _new_blocks(arguments: argparse.Namespace, model: Classifier) -> dict[int, Block]:
    blocks, old = {}, model.architecture.blocks
    for index in (index for indices in arguments.blocks for index in indices):
        if index in blocks:
            raise ValueError(f"--blocks names block {index} twice")
        if index >= len(old):
            raise ValueError(f"there is no block {index}: they go from 0 to {len(old) - 1}")
        if old[index].attention != "self":
            raise ValueError(f"block {index} is already {old[index].attention}")
        sizes = model.architecture.channels, old[index].mlp_channels, old[index].sa_heads or 1
        new = options.chosen_block(arguments, arguments.to, *sizes)
        blocks[index] = replace(
            new, input_norm=old[index].input_norm, activation=old[index].activation
        )
    return blocks


class _Table:
    """Prints a line for each model: its agreement with the teacher, and its speed."""

    def __init__(self, teacher: Classifier, held_out: Examples, program: Path | None) -> None:
        self.held_out, self.program = held_out, program
        self.wanted = outputs_of(teacher, held_out).argmax(dim=1, keepdim=True)
        print(f"agreement on {len(held_out)} held-out photos; time on one thread in f32")
        print("converted   top-1  in top 5        ms")

    def add(self, converted: int, model: Classifier) -> None:
        logits = outputs_of(model.eval(), self.held_out)
        hits = (logits.topk(min(5, len(model.labels))).indices == self.wanted).float().mean(dim=0)
        milliseconds = "-"
        if self.program:
            with tempfile.TemporaryDirectory() as folder:
                model_file.save(model, Path(folder, "model"))
                milliseconds = (
                    f"{timing.bench(self.program, Path(folder, 'model'))['median_ms']:.2f}"
                )
        print(f"{converted:9}  {hits[0]:6.1%}  {hits.sum():8.1%}  {milliseconds:>8}", flush=True)


def _convert(arguments: argparse.Namespace) -> None:
    device, settings = best_device(), options.chosen_settings(arguments, DEFAULTS)
    teacher = model_file.load(arguments.model).requires_grad_(False)
    if not isinstance(teacher, Classifier):
        raise ValueError(f"{arguments.model} is a CNN: use `train --from MODEL --attention`")
    if not teacher.has_head:
        raise ValueError(f"{arguments.model} has no classifier to agree with")
    blocks = _new_blocks(arguments, teacher)
    photos = load_photos(arguments.photos, teacher.preprocessing, arguments.full_decode)
    identity = asdict(settings) | {
        "blocks": (arguments.blocks, blocks),
        "model": teacher.checksum(),
    }
    identity |= {"images": photos.checksum(), "validation": arguments.validation}
    training, held_out = hold_out(photos.to(device), arguments.validation)
    if not len(held_out):
        raise ValueError("agreement needs held-out photos: give more, or a larger --validation")
    checkpoints = [
        Checkpoint(arguments.out.with_name(f"{arguments.out.name}.checkpoint{number}"), identity)
        for number in range(1, len(arguments.blocks) + 1)
    ]
    if not arguments.program:
        warn("no times: the extattn command was not found, so name it with --program")

    student, table = teacher.to(device), _Table(teacher, held_out, arguments.program)
    table.add(0, teacher)
    converted: list[int] = []
    for indices, checkpoint in zip(arguments.blocks, checkpoints, strict=True):
        converted += indices
        torch.manual_seed(settings.seed + len(converted))
        student = with_blocks_replaced(student, {index: blocks[index] for index in indices})
        student.to(device).requires_grad_(False)
        match_mean_outputs(student, teacher, indices, training[:_PHOTOS_FOR_A_MEAN].x())
        learner = nn.ModuleList(student.blocks[index] for index in converted).requires_grad_(True)
        loss = distillation_loss(student, teacher, converted)
        for epoch, mean in fit(learner, loss, training, settings, checkpoint):
            warn(f"{len(converted)} converted  epoch {epoch}/{settings.epochs}  loss {mean:.3f}")
        table.add(len(converted), student)
    model_file.save(student, arguments.out)
    for checkpoint in checkpoints:
        checkpoint.remove()
    print(f"wrote {arguments.out}")


def main(argv: list[str]) -> None:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if not arguments.photos.is_dir():
        parser.error(f"{arguments.photos} is not a folder")
    check_writable(parser, arguments.out)
    with errors_in_one_line(parser):
        _convert(arguments)
