"""Trains each design at the same budget."""

import copy
import platform
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from ..train import transfer
from ..train.config import Preprocessing
from ..train.data import Examples, hold_out, load_classes, load_folder
from ..train.evaluate import accuracy
from ..train.fit import Settings, class_loss, fit
from ..train.hardware import best_device
from ..train.network import Classifier
from .designs import BRANCH_WEIGHTS, HYBRID, SA, Design, small_vit
from .records import Record

TRAINING = Settings(epochs=5, batch=256, learning_rate=2e-3, weight_decay=0.05, augment="light")
REDUCED_BATCH = 64
VALUE_SPREAD = 0.02  # the same start for every size of memory
FINE_TUNING = replace(TRAINING, batch=64, learning_rate=1e-3)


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


def _switch_off(model: Classifier, branch: str) -> Classifier:
    for block in model.blocks:
        block.get_parameter(f"attention.{BRANCH_WEIGHTS[branch]}").requires_grad_(False).zero_()
    return model


def _fine_tuned(model: Classifier, task: Task, settings: Settings, frozen: bool) -> float:
    model = copy.deepcopy(model)
    transfer.relabel(model, task.labels, task.training)
    if frozen:
        transfer.freeze_memories(model)
    for _ in fit(model, class_loss(model, len(task.labels), settings), task.training, settings):
        pass
    return accuracy(model, task.test)


def run(design: Design, settings: Settings, task: Task, other_task: Task) -> Record:
    began, device = time.monotonic(), task.test.rows.device
    torch.manual_seed(settings.seed)
    model = Classifier(small_vit(design), Preprocessing(), task.labels).to(device)
    for memory in model.memories():
        torch.nn.init.normal_(memory.mv, std=VALUE_SPREAD)
        if not design.centred:
            memory.reparametrised = None  # it is still scaled by the tokens
    if design.without:
        _switch_off(model, design.without)
    examples = task.training
    if design.reduced:
        examples, settings = hold_out(examples, 0.1)[1], replace(settings, batch=REDUCED_BATCH)
    if design.tenth:
        # Ten times over, so that it gets the same steps.
        tenth = hold_out(examples, 0.1)[1]
        examples = tenth[torch.arange(len(examples)) % len(tenth)]

    plain, curve = design == Design(design.kind), []
    for epoch, _ in fit(model, class_loss(model, len(task.labels), settings), examples, settings):
        if plain or epoch == settings.epochs:
            curve.append(accuracy(model, task.test))

    record: Record = asdict(design) | {"seed": settings.seed, "epochs": settings.epochs}
    record |= task.describe() | {"top1": curve[-1]}
    if plain:
        record["curve"] = curve
    if plain and design.kind == HYBRID:
        record["switched_off"] = {
            branch: accuracy(_switch_off(copy.deepcopy(model), branch), task.test)
            for branch in BRANCH_WEIGHTS
        }
    if plain:
        tuning = replace(FINE_TUNING, seed=settings.seed, epochs=3 * settings.epochs)
        record["transfer"] = other_task.describe()
        for name in ("free",) if design.kind == SA else ("free", "frozen"):
            record["transfer"][name] = _fine_tuned(model, other_task, tuning, name == "frozen")
    hardware = (
        torch.cuda.get_device_name() if device.type == "cuda" else platform.machine() + " CPU"
    )
    return record | {"hardware": hardware, "seconds": round(time.monotonic() - began, 1)}
