"""Writes and reads the safetensors model file. See docs/model-format.md."""

import copy
import json
from dataclasses import asdict
from pathlib import Path

import safetensors.torch

from .config import Architecture, Block, Convolution, Preprocessing
from .network import Classifier

FORMAT = "extattn-classifier"
FORMAT_VERSION = "1"


def save(model: Classifier, path: Path) -> None:
    folded = copy.deepcopy(model).cpu()
    folded.fold()
    tensors = {name: tensor.contiguous() for name, tensor in folded.state_dict().items()}
    metadata = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "architecture": json.dumps(asdict(model.architecture)),
        "preprocessing": json.dumps(asdict(model.preprocessing)),
        "labels": json.dumps(list(model.labels)),
    }
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(safetensors.torch.save(tensors, metadata))
    partial.replace(path)


def load(path: Path) -> Classifier:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if (metadata.get("format"), metadata.get("format_version")) != (FORMAT, FORMAT_VERSION):
        raise ValueError(f"{path}: not an {FORMAT} file of version {FORMAT_VERSION}")
    described = json.loads(metadata["architecture"])
    architecture = Architecture(
        stem=tuple(Convolution(**layer) for layer in described["stem"]),
        blocks=tuple(Block(**block) for block in described["blocks"]),
        norm_eps=described["norm_eps"],
    )
    preprocessing = Preprocessing(**json.loads(metadata["preprocessing"]))
    model = Classifier(architecture, preprocessing, json.loads(metadata["labels"]))
    model.fold()
    model.load_state_dict(safetensors.torch.load_file(path))
    return model
