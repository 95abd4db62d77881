"""Writes and reads the safetensors model file. See docs/model-format.md."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from .._hub_cache import find_model
from . import pretrained
from .config import Architecture, Block, Convolution, Patches, Preprocessing
from .files import write_whole
from .network import Classifier

FORMAT = "extattn-classifier"
FORMAT_VERSIONS = ("1", "2", "3")
_REQUIRED_KEYS = {"stem", "blocks", "norm_eps", "width", "height", "filter", "mean", "std"}
_KEYS_OF_VERSION_2 = _REQUIRED_KEYS | {"class_token", "pool", "shorter_side"}


def _keys_of(part: Any) -> dict[str, Any]:
    """Leaves out optional keys at their defaults, since a block may not allow them."""
    return {
        field.name: getattr(part, field.name)
        for field in fields(part)
        if isinstance(part, Convolution)
        or field.name in _REQUIRED_KEYS
        or getattr(part, field.name) != field.default
    }


def _oldest_version(network: Architecture, pixels: Preprocessing) -> str:
    """So that older programs open every file that they would read rightly."""
    fits_version_2 = (
        {*_keys_of(network), *_keys_of(pixels)} <= _KEYS_OF_VERSION_2
        and network.pool in ("mean", "class")
        and all(block.activation == "gelu" for block in network.blocks)
        and pixels.filter in ("bilinear", "bicubic")
    )
    return "2" if fits_version_2 else "3"


def save(model: Classifier, path: Path) -> None:
    metadata = {
        "format": FORMAT,
        "format_version": _oldest_version(model.architecture, model.preprocessing),
        "architecture": json.dumps(model.architecture, default=_keys_of),
        "preprocessing": json.dumps(model.preprocessing, default=_keys_of),
        "labels": json.dumps(list(model.labels)),
    }
    write_whole(path, safetensors.torch.save(model.stored(), metadata))


def _restored(metadata: dict[str, str], tensors: dict[str, Tensor]) -> Classifier:
    network, pixels = json.loads(metadata["architecture"]), json.loads(metadata["preprocessing"])
    network["stem"] = tuple(Convolution(**layer) for layer in network["stem"])
    network["blocks"] = tuple(Block(**block) for block in network["blocks"])
    if network.get("patches"):
        network["patches"] = Patches(**network["patches"])
    pixels |= {key: tuple(pixels[key]) for key in ("mean", "std", "fill") if pixels.get(key)}
    architecture, labels = Architecture(**network), json.loads(metadata["labels"])
    if not labels:  # saved as a backbone
        labels = ["0"]
        tensors |= {
            "head.weight": torch.zeros(1, architecture.channels),
            "head.bias": torch.zeros(1),
        }
    return Classifier.restored(architecture, Preprocessing(**pixels), labels, tensors)


def _own_metadata(path: Path) -> dict[str, str] | None:
    """None for a pretrained model."""
    if path.is_dir():
        return None
    with safetensors.safe_open(path, "pt") as file:
        metadata: dict[str, str] = file.metadata() or {}
    if metadata.get("format") != FORMAT and path.with_name("config.json").exists():
        return None
    if metadata.get("format") != FORMAT or metadata.get("format_version") not in FORMAT_VERSIONS:
        raise ValueError(f"not an {FORMAT} file of version 1 to {FORMAT_VERSIONS[-1]}")
    return metadata


def load(path: Path | str) -> Classifier:
    """A model file, or a pretrained ViT: its folder, or its name in the Hugging Face cache."""
    path = find_model(path)
    try:
        if metadata := _own_metadata(path):
            return _restored(metadata, safetensors.torch.load_file(path))
    except KeyError as error:
        raise ValueError(f"{path}: {error} is missing") from error
    except (ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise ValueError(f"{path}: {error}") from error
    return _restored(*pretrained.read(path))
