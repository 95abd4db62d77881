"""Top-1 of the model beside the CNN's, and with parts of its hybrid blocks taken out."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import extattn
from extattn.train import model_file

from . import photos
from .distil import REPLACED
from .features import BACKBONE

# A branch is silent once the last of its weights are zero.
_EA = ("attention.mv", "attention.value_bias")
_SA = ("attention.out", "attention.out_bias")
_WITHOUT = {
    "without EA": _EA,
    "without self-attention": _SA,
    "without either": _EA + _SA,
    "without the hybrid blocks": (*_EA, *_SA, "mlp_out.weight", "mlp_out.bias"),
}


def _classifiers(path: Path) -> Iterator[tuple[str, extattn.Classifier]]:
    yield "the default model", extattn.Classifier(path)
    yield "MobileNetV3-Large", extattn.Classifier(BACKBONE)
    for name, silenced in _WITHOUT.items():
        model = model_file.load(path)
        for key, weight in model.get_submodule(f"backbone.{REPLACED}").named_parameters():
            if key.endswith(silenced):
                torch.nn.init.zeros_(weight)
        with tempfile.TemporaryDirectory() as folder:
            model_file.save(model, Path(folder, "model"))
            yield name, extattn.Classifier(Path(folder, "model"))


def measure(root: Path, path: Path) -> None:
    """Prints a table. A difference is taken photo by photo, and comes with its standard error."""
    sets = photos.labelled(root)
    examples = [example for each in sets.values() for example in each]
    pixels = [np.asarray(Image.open(file).convert("RGB")) for file, _ in examples]
    classes = np.array([label for _, label in examples])
    ends = np.cumsum([len(each) for each in sets.values()])[:-1]
    print("| Top-1 in % |", *(f"{name} ({len(each):,}) |" for name, each in sets.items()), end="")
    print(f" All ({len(examples):,}) | Less the default model |\n|" + "---|" * (len(sets) + 3))
    whole = None
    for name, classifier in _classifiers(path):
        right = 100.0 * (classifier.logits(pixels).argmax(axis=1) == classes)
        whole = right if whole is None else whole
        change, error = np.mean(right - whole), np.std(right - whole) / len(right) ** 0.5
        cells = [f"{part.mean():.1f} |" for part in (*np.split(right, ends), right)]
        print(f"| {name} |", *cells, f"{change:+.2f} ± {error:.2f} |" if error else "|", flush=True)
