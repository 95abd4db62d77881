"""Examples to learn from, and loading them from a folder per class."""

import math
import os
import tempfile
import warnings
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .class_names import ClassNames, plain_spelling
from .config import Preprocessing
from .console import progress, warn
from .folders import files_under, is_sheet, visible
from .images import NotAnImageError, read_image

_FILES_A_TASK = 32


@dataclass(frozen=True)
class Examples:
    """The chosen `rows` of inputs and classes, so that taking a part copies no input."""

    inputs: Tensor  # uint8 pixels [count, 3, height, width], or a backbone's tokens
    classes: Tensor
    rows: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: Tensor | slice) -> "Examples":
        return replace(self, rows=self.rows[part])

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.inputs.to(device), self.classes.to(device), self.rows.to(device))

    def x(self) -> Tensor:
        """The inputs as a network takes them: pixels are in 0..1."""
        chosen = self.inputs[self.rows]
        return chosen / 255 if chosen.dtype is torch.uint8 else chosen.float()

    def y(self) -> Tensor:
        return self.classes[self.rows]

    def checksum(self) -> int:
        pixels = self.inputs.permute(0, 2, 3, 1).numpy()
        return zlib.crc32(pixels.data, zlib.crc32(self.classes.numpy().data))


def on_disk(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A tensor in a temporary file, so that a data set need not fit in memory."""
    size = math.prod(shape) * dtype.itemsize
    with tempfile.TemporaryFile() as file:
        # A full disk is an error now, not a bus error at the first write.
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            wanted = f"{size / 1e6:,.1f} MB in {tempfile.gettempdir()}"
            raise OSError(f"no room for {wanted} ({error.strerror}): set TMPDIR") from error
        return torch.from_numpy(np.memmap(file, shape=size)).view(dtype).view(*shape)


def class_names(folder: Path) -> list[str]:
    return [path.name for path in visible(folder) if path.is_dir()]


def _is_image(path: Path) -> bool:
    """Whether it is meant to be one, though it may be damaged."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            read_image(path, Preprocessing(), full_decode=True)
    except Exception as error:
        return not isinstance(error, NotAnImageError)
    return not is_sheet(path)


def _load(
    folder: Path,
    listed: list[tuple[Path, int]],
    wanted: Preprocessing,
    full_decode: bool,
    others: int = 0,
) -> Examples:
    """`others` counts the files that are already known not to be images."""
    files = [(path, label) for path, label in listed if not is_sheet(path)]
    if len(files) < len(listed):
        warn(f"skipped {len(listed) - len(files)} of the files in {folder}, which --maps drew")
    pixels = on_disk((max(1, len(files)), wanted.height, wanted.width, 3), torch.uint8).numpy()

    def read(first: int) -> list[np.ndarray | Exception]:
        outcomes: list[np.ndarray | Exception] = []
        for path, _ in files[first : first + _FILES_A_TASK]:
            try:
                outcomes.append(read_image(path, wanted, full_decode))
            except Exception as error:  # Pillow raises many kinds on a damaged file
                outcomes.append(error.with_traceback(None))
        return outcomes

    classes: list[int] = []
    pool = ThreadPoolExecutor(torch.get_num_threads())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's name no file
        try:
            outcomes = chain.from_iterable(pool.map(read, range(0, len(files), _FILES_A_TASK)))
            for (path, label), outcome in zip(progress(files, "reading"), outcomes, strict=True):
                if isinstance(outcome, NotAnImageError):
                    others += 1
                elif isinstance(outcome, MemoryError):
                    warn(f"skipped {path}: out of memory")
                elif isinstance(outcome, Exception):
                    warn(f"skipped {path}: {outcome}")
                else:
                    pixels[len(classes)] = outcome
                    classes.append(label)
        finally:
            pool.shutdown(cancel_futures=True)
    if others:
        warn(f"skipped {others} of the files in {folder}, which are not images")
    if not classes:
        raise ValueError(f"{folder} holds no image that can be read")
    inputs = torch.from_numpy(pixels[: len(classes)]).permute(0, 3, 1, 2)
    return Examples(inputs, torch.tensor(classes), torch.arange(len(classes)))


def _label_of(folder: Path, names: ClassNames) -> str:
    meant = names.meant_by(folder.name)
    if not meant:
        raise ValueError(f"{folder}: the model has no class of this name")
    if len(meant) > 1:
        raise ValueError(
            f'{folder}: the name is ambiguous: it could be the class "{meant[0]}" or "{meant[-1]}"'
        )
    return meant[0]


def load_folder(
    folder: Path, labels: Sequence[str], preprocessing: Preprocessing, full_decode: bool = False
) -> Examples:
    """A folder per class. An image that is unreadable or in no class is named and skipped."""
    indices, names = {label: index for index, label in enumerate(labels)}, ClassNames(labels)
    files, others = [], 0
    for path in visible(folder):
        if path.is_dir():
            below = list(files_under(path, {folder.resolve()}))
            if any(map(_is_image, below)):
                index = indices[_label_of(path, names)]
                files += [(file, index) for file in below]
            else:
                warn(f"left out the class {path.name}, which has no image")
        elif _is_image(path):
            warn(f"skipped {path}: the image is in no class's folder")
        elif not is_sheet(path):
            others += 1
    return _load(folder, files, preprocessing, full_decode, others)


def load_classes(
    folder: Path, preprocessing: Preprocessing, full_decode: bool = False
) -> tuple[list[str], Examples]:
    """A folder per class, and the names of the classes that have an image."""
    names = class_names(folder)
    for name in names:
        if name != name.encode(errors="replace").decode():
            raise ValueError(f"the name of the class {name!r} is not UTF-8")
    examples = load_folder(folder, names, preprocessing, full_decode)
    present, classes = torch.unique(examples.classes, return_inverse=True)
    labels = [names[index] for index in present.tolist()]
    # They may well be two, as with the letters A and a.
    spellings: dict[str, str] = {}
    for label in labels:
        if (first := spellings.setdefault(plain_spelling(label), label)) != label:
            warn(f'"{first}" and "{label}" are two classes; if they are one, join their folders')
    if len(labels) < 2:
        raise ValueError(f"{folder} needs at least two classes with images")
    return labels, replace(examples, classes=classes)


def load_photos(folder: Path, preprocessing: Preprocessing, full_decode: bool = False) -> Examples:
    """Every image under a folder, as one class."""
    return _load(
        folder, [(path, 0) for path in files_under(folder, set())], preprocessing, full_decode
    )


def hold_out(examples: Examples, fraction: float) -> tuple[Examples, Examples]:
    """Split each class into (training, held out). The split is the same for every seed."""
    shuffled = examples[torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))]
    classes, order = shuffled.y().sort(stable=True)
    training, held_out = [], []
    for members in torch.split(order, classes.bincount().tolist()):
        # Each class keeps an image to learn from.
        held = min(math.ceil(fraction * len(members) - 1e-9), len(members) - 1)
        training.append(members[held:])
        held_out.append(members[:held])
    return shuffled[torch.cat(training)], shuffled[torch.cat(held_out)]
