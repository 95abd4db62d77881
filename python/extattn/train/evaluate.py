"""Top-1 accuracy of a model in PyTorch, to set beside `extattn eval`."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from . import model_file, options
from .console import errors_in_one_line
from .data import Examples, load_folder


def batches_of(examples: Examples) -> list[Examples]:
    """Large enough to fill a GPU, or small enough for a CPU's cache."""
    values = 2**23 if examples.inputs.is_cuda else 2**20
    size = max(1, values // examples.inputs[0].numel())
    return [examples[first : first + size] for first in range(0, len(examples), size)]


@torch.no_grad()
def outputs_of(function: Callable[[Tensor], Tensor], examples: Examples) -> Tensor:
    return torch.cat([function(batch.x()) for batch in batches_of(examples)])


def accuracy(model: nn.Module, examples: Examples) -> float:
    guesses = outputs_of(model.eval(), examples).argmax(dim=1)
    return int((guesses == examples.y()).sum()) / len(examples)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m extattn evaluate", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder per class")
    parser.add_argument("--model", type=Path, required=True)
    options.add_decoding(parser)
    arguments = parser.parse_args(argv)
    with errors_in_one_line(parser):
        model = model_file.load(arguments.model)
        examples = load_folder(
            arguments.folder, model.labels, model.preprocessing, arguments.full_decode
        )
        guesses = outputs_of(model.eval(), examples).argmax(dim=1).tolist()
    # By name, as the command does: ImageNet has two classes called crane.
    pairs = zip(guesses, examples.y().tolist(), strict=True)
    right = sum(model.labels[guess] == model.labels[truth] for guess, truth in pairs)
    print(json.dumps({"images": len(examples), "top1": right / len(examples)}))
