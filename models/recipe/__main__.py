"""Make the default model, or measure what its hybrid blocks do."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from extattn.train import model_file
from extattn.train.cnn import CnnClassifier

from . import ablation, photos
from .distil import FOLLOWING, HYBRID, REPLACED, Tail, distil
from .features import BACKBONE, backbone, features_of

STEPS = 5000


def save(student: Tail, path: Path) -> None:
    cnn = model_file.load(BACKBONE)
    assert cnn.architecture.backbone
    with_hybrids = replace(cnn.architecture.backbone, replaced={REPLACED: (HYBRID, HYBRID)})
    state = {n: t for n, t in cnn.state_dict().items() if not n.startswith(f"backbone.{REPLACED}.")}
    for name, part in ((REPLACED, student.replacement), (FOLLOWING, student.following)):
        state |= part.state_dict(prefix=f"backbone.{name}.")
    architecture = replace(cnn.architecture, backbone=with_hybrids)
    model = CnnClassifier(architecture, cnn.preprocessing, cnn.labels, state)
    model.load_state_dict(state)
    model_file.save(model, path, half=True)


def make(root: Path, path: Path) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    views = photos.training(root)
    features = features_of([views[i] for i in torch.randperm(len(views))])
    save(distil(backbone(), features, STEPS), path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m models.recipe", description=__doc__)
    parser.add_argument("task", choices=("make", "measure"))
    parser.add_argument("photos", type=Path, help="the folder that holds the repositories")
    parser.add_argument("model", type=Path, help="the model file to write, or to measure")
    arguments = parser.parse_args()
    (make if arguments.task == "make" else ablation.measure)(arguments.photos, arguments.model)
