"""The training loop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .augment import AUGMENTATIONS
from .checkpoint import Checkpoint, deferred_interrupts
from .console import progress, warn
from .data import Examples
from .hardware import Replayed, mixed_precision

Loss = Callable[[Examples], Tensor]


@dataclass(frozen=True)
class Settings:
    """The defaults are the CIFAR-10 model's."""

    epochs: int = 200
    batch: int = 512
    learning_rate: float = 3e-3
    weight_decay: float = 0.2
    label_smoothing: float = 0.05
    augment: str = "strong"
    seed: int = 0


def class_loss(model: nn.Module, classes: int, settings: Settings) -> Loss:
    def loss(batch: Examples) -> Tensor:
        targets = functional.one_hot(batch.y(), classes).float()
        x, targets = AUGMENTATIONS[settings.augment](batch.x(), targets)
        with mixed_precision(x.device):
            logits = model(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x)
        smoothing = settings.label_smoothing
        return functional.cross_entropy(logits.float(), targets, label_smoothing=smoothing)

    return loss


def _rate_factor(done: float) -> float:
    """A linear warm-up over the first twentieth of the run, under a cosine that ends at zero."""
    return min(1.0, 20 * done) * (1 + math.cos(math.pi * done)) / 2


class _Run:
    """All that changes as a model trains."""

    def __init__(self, model: nn.Module, loss: Loss, batch: Examples, settings: Settings) -> None:
        self.model, self.loss, self.batch, self.settings = model, loss, batch, settings
        self.device = batch.rows.device
        self.random = torch.cuda if self.device.type == "cuda" else torch.random
        self.steps, self.epoch_loss = 0, torch.zeros((), device=self.device)
        learnt = [weight for weight in model.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in learnt if weight.ndim > 1]},
            {"params": [weight for weight in learnt if weight.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(
            groups,
            torch.zeros((), device=self.device),
            (0.9, 0.99),
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=self.device.type == "cuda",
        )

    def learn(self) -> None:
        self.optimiser.zero_grad()
        loss = self.loss(self.batch)
        torch.autograd.backward(loss)
        self.optimiser.step()
        self.epoch_loss += loss.detach()

    def prepare(self, rows: Tensor, done: float) -> None:
        """In place, since a CUDA graph reads them where they were."""
        self.batch.rows.copy_(rows)
        for group in self.optimiser.param_groups:
            group["lr"].fill_(self.settings.learning_rate * _rate_factor(done))

    def state(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "epoch_loss": self.epoch_loss,
            "model": self.model.state_dict(),
            "moments": self.optimiser.state_dict()["state"],
            "random": {self.device.type: self.random.get_rng_state()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        self.epoch_loss.copy_(state["epoch_loss"])
        self.model.load_state_dict(state["model"])
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state["moments"]})
        if self.device.type in state["random"]:
            self.random.set_rng_state(state["random"][self.device.type])


def fit(
    model: nn.Module,
    loss: Loss,
    examples: Examples,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> Iterator[tuple[int, float]]:
    """Train what requires gradients, giving each epoch's number and mean loss as it ends."""
    batch = min(settings.batch, len(examples))
    steps = len(examples) // batch
    run = _Run(model, loss, examples[torch.arange(batch)], settings)
    learn = Replayed(run.learn) if run.device.type == "cuda" else run.learn
    torch.manual_seed(settings.seed)
    if checkpoint and checkpoint.state:
        run.restore(checkpoint.state)
        warn(f"going on from {checkpoint.path}, at step {run.steps} of {steps * settings.epochs}")

    # The caller's work between epochs is covered too.
    with deferred_interrupts() as interrupts:
        for epoch in range(run.steps // steps, settings.epochs):
            model.train()
            shuffle = torch.Generator().manual_seed(hash((settings.seed, epoch)))
            shuffled = examples[torch.randperm(len(examples), generator=shuffle)]
            batches = torch.split(shuffled.rows, batch)
            for rows in progress(batches[run.steps % steps : steps], f"epoch {epoch + 1}"):
                if checkpoint and (interrupts or checkpoint.is_due()):
                    checkpoint.save(run.state())
                if interrupts:
                    raise KeyboardInterrupt
                if run.steps % steps == 0:
                    run.epoch_loss.zero_()
                run.prepare(rows, (run.steps + 0.5) / (steps * settings.epochs))
                learn()
                run.steps += 1
            if not run.epoch_loss.isfinite():
                if checkpoint:
                    checkpoint.remove()
                raise ValueError("the loss is no longer finite: try a lower --learning-rate")
            yield epoch + 1, float(run.epoch_loss) / steps
        # What follows may fail or be interrupted too.
        if checkpoint:
            checkpoint.save(run.state())
        if interrupts:
            raise KeyboardInterrupt
