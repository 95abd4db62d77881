"""Trains one design for one seed."""

import copy
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import nn

from extattn.report.origin import cpu
from extattn.train import transfer
from extattn.train.config import Preprocessing
from extattn.train.data import Examples, hold_out, load_classes, load_folder
from extattn.train.evaluate import accuracy
from extattn.train.fit import Settings, class_loss, fit
from extattn.train.hardware import best_device
from extattn.train.model import Model

from .designs import FINE_TUNED, MOBILEVIT, MOBILEVIT_SHARE, Design
from .networks import trainable
from .records import Record

TRAINING = Settings(epochs=1, batch=64, learning_rate=5e-3, weight_decay=0.05, augment="none")
MOBILEVIT_TRAINING = replace(TRAINING, learning_rate=3e-3)
FINE_TUNING = replace(TRAINING, epochs=15, learning_rate=1e-3, augment="light")


@dataclass(frozen=True)
class Task:
    labels: list[str]
    training: Examples
    test: Examples

    def describe(self) -> Record:
        return {"classes": len(self.labels), "training": len(self.training), "test": len(self.test)}


def main_task(training: Path, test: Path) -> Task:
    labels, examples = load_classes(training, Preprocessing())
    device = best_device()
    return Task(labels, examples.to(device), load_folder(test, labels, Preprocessing()).to(device))


def transfer_task(folder: Path) -> Task:
    """Only a fifth is trained on, since freezing should matter most where data is scarce."""
    labels, examples = load_classes(folder, Preprocessing())
    return Task(labels, *hold_out(examples.to(best_device()), 0.8))


def _share(examples: Examples, share: float) -> Examples:
    return examples if share == 1 else hold_out(examples, share)[1]


def budgeted(design: Design, examples: Examples, settings: Settings) -> tuple[Examples, Settings]:
    """Repeats images, so that the design's shares of images and of steps are independent."""
    passes = settings.epochs * design.share_of_steps
    epochs = max(1, int(passes))
    chosen = _share(examples, design.share_of_images)
    repeated = torch.arange(round(len(examples) * passes / epochs)) % len(chosen)
    # Shuffled, since the rows come by class and only the first may be repeated.
    return chosen[torch.randperm(len(chosen))][repeated], replace(settings, epochs=epochs)


def _trained_top1(model: nn.Module, task: Task, settings: Settings) -> float:
    for _ in fit(model, class_loss(model, len(task.labels), settings), task.training, settings):
        pass
    return accuracy(model, task.test)


def _fine_tuned_top1(model: Model, task: Task, seed: int, *, frozen: bool) -> float:
    model = copy.deepcopy(model)
    transfer.relabel(model, task.labels, task.training)
    if frozen:
        transfer.freeze_memories(model)
    return _trained_top1(model, task, replace(FINE_TUNING, seed=seed))


def run(design: Design, seed: int, task: Task, other_task: Task) -> Record:
    began, device = time.monotonic(), task.test.rows.device
    record = asdict(design) | {"seed": seed, "images": task.describe()}
    torch.manual_seed(seed)
    model, settings = trainable(design, task.labels).to(device), TRAINING
    if design.network == MOBILEVIT:
        parts = (_share(part, MOBILEVIT_SHARE) for part in (task.training, task.test))
        task, settings = Task(task.labels, *parts), MOBILEVIT_TRAINING
    examples, settings = budgeted(design, task.training, replace(settings, seed=seed))
    record["steps"] = settings.epochs * max(1, len(examples) // settings.batch)
    record["top1"] = _trained_top1(model, replace(task, training=examples), settings)
    if design in FINE_TUNED:
        assert isinstance(model, Model)
        record["other_images"] = other_task.describe()
        for name in ("free", "frozen"):
            record[name] = _fine_tuned_top1(model, other_task, seed, frozen=name == "frozen")
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else cpu()
    return record | {"hardware": hardware, "seconds": round(time.monotonic() - began, 1)}
