"""Train the classifier on a folder per class. The defaults are the default model's recipe."""

import argparse
import random
import time
from dataclasses import asdict
from pathlib import Path

import torch

from . import model_file
from .config import Architecture, Preprocessing
from .data import class_names, hold_out, load_folder
from .evaluate import accuracy
from .fit import Settings, fit
from .network import Classifier


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m extattn train", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder per class")
    parser.add_argument("--out", type=Path, required=True, help="the model file to write")
    parser.add_argument("--seed", type=int, default=0)
    defaults = asdict(Settings())
    for name, value in defaults.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=type(value), default=value, help="default: %(default)s")
    arguments = parser.parse_args(argv)
    if not arguments.folder.is_dir() or not class_names(arguments.folder):
        parser.error(f"{arguments.folder} does not hold a folder per class")
    if arguments.out.is_dir() or not arguments.out.parent.is_dir():
        parser.error(f"cannot write a file at {arguments.out}")
    settings = Settings(**{name: getattr(arguments, name) for name in defaults})

    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = Classifier(Architecture(), Preprocessing(), class_names(arguments.folder)).to(device)
    examples = load_folder(arguments.folder, model.labels, model.preprocessing)
    training, held_out = (part.to(device) for part in hold_out(examples, 0.1))

    start = time.monotonic()
    for epoch, loss in enumerate(fit(model, training, settings), 1):
        print(
            f"epoch {epoch}/{settings.epochs}  loss {loss:.3f}  "
            f"held-out top-1 {accuracy(model, held_out):.4f}  {time.monotonic() - start:.0f} s",
            flush=True,
        )
    model_file.save(model, arguments.out)
