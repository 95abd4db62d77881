"""The training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.nn import functional

from .augment import augment
from .data import Examples
from .network import Classifier


@dataclass(frozen=True)
class Settings:
    epochs: int = 200
    batch: int = 512
    learning_rate: float = 3e-3
    weight_decay: float = 0.2
    label_smoothing: float = 0.05


def _rate_factor(progress: float) -> float:
    """A linear warm-up over the first twentieth of the run, under a cosine that ends at zero."""
    return min(1.0, 20 * progress) * (1 + math.cos(math.pi * progress)) / 2


def fit(model: Classifier, examples: Examples, settings: Settings) -> Iterator[float]:
    """Train the model, giving each epoch's mean loss as it ends."""
    device = examples.pixels.device
    batch = min(settings.batch, len(examples))
    steps = len(examples) // batch
    groups: list[dict[str, object]] = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(
        groups, settings.learning_rate, (0.9, 0.99), weight_decay=settings.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: _rate_factor((step + 0.5) / (steps * settings.epochs))
    )
    for _ in range(settings.epochs):
        model.train()
        total = torch.zeros((), device=device)
        for rows in torch.split(torch.randperm(len(examples), device=device), batch)[:steps]:
            chosen = examples[rows]
            targets = functional.one_hot(chosen.classes, len(model.labels)).float()
            pixels, targets = augment(chosen.pixels / 255, targets)
            with torch.autocast(device.type, torch.bfloat16):
                logits = model(pixels.contiguous(memory_format=torch.channels_last))
                loss = functional.cross_entropy(
                    logits, targets, label_smoothing=settings.label_smoothing
                )
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
            total += loss.detach()
        yield float(total) / steps
