"""Loads a folder per class into memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from .config import Preprocessing


@dataclass(frozen=True)
class Examples:
    pixels: Tensor  # uint8 [count, 3, height, width]
    classes: Tensor

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        return Examples(self.pixels[rows], self.classes[rows])

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.pixels.to(device), self.classes.to(device))


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def class_names(folder: Path) -> list[str]:
    return [path.name for path in _visible(folder) if path.is_dir()]


def _read_image(path: Path) -> Image.Image:
    """Upright, 8-bit and on white, as the `extattn` command reads it."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def load_folder(folder: Path, labels: Sequence[str], preprocessing: Preprocessing) -> Examples:
    size = (preprocessing.width, preprocessing.height)
    resampling = Image.Resampling[preprocessing.filter.upper()]
    pixels, classes = [], []
    for name in class_names(folder):
        for path in _visible(folder / name):
            pixels.append(np.asarray(_read_image(path).resize(size, resampling)))
            classes.append(labels.index(name))
    return Examples(torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2), torch.tensor(classes))


def hold_out(examples: Examples, fraction: float) -> tuple[Examples, Examples]:
    """Split into (training, held out). The split is the same for every training seed."""
    order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))
    held = max(1, round(fraction * len(examples)))
    return examples[order[held:]], examples[order[:held]]
