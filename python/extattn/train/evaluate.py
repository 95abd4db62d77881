"""Top-1 accuracy of a model file in PyTorch, to set beside `extattn eval`."""

import argparse
import json
from pathlib import Path

import torch

from . import model_file
from .data import Examples, load_folder
from .network import Classifier


@torch.no_grad()
def accuracy(model: Classifier, examples: Examples) -> float:
    model.eval()
    batches = torch.split(examples.pixels, 500)
    guesses = torch.cat([model(batch / 255).argmax(dim=1) for batch in batches])
    return int((guesses == examples.classes).sum()) / len(examples)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m extattn evaluate", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder per class")
    parser.add_argument("--model", type=Path, required=True)
    arguments = parser.parse_args(argv)
    model = model_file.load(arguments.model)
    examples = load_folder(arguments.folder, model.labels, model.preprocessing)
    print(json.dumps({"images": len(examples), "top1": accuracy(model, examples)}))
