"""Writes and reads the safetensors model file. See docs/formats.md."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from .._hub_cache import find_model
from . import pretrained
from .cnn import CnnClassifier
from .config import Architecture, Backbone, Block, Convolution, Patches, Preprocessing
from .files import write_whole
from .model import Model
from .network import Classifier

FORMAT = "extattn-classifier"
FORMAT_VERSIONS = ("1", "2", "3", "4")
_REQUIRED_KEYS = {"stem", "blocks", "norm_eps", "width", "height", "filter", "mean", "std"}
_KEYS_OF_VERSION_2 = _REQUIRED_KEYS | {"class_token", "pool", "shorter_side"}
_KEYS_BESIDE_A_BACKBONE = ("backbone", "blocks", "norm_eps", "scores")


def _keys_of(part: Any) -> dict[str, Any]:
    """Leaves out optional keys at their defaults, since a block may not allow them."""
    if isinstance(part, Architecture) and part.backbone:
        return {name: getattr(part, name) for name in _KEYS_BESIDE_A_BACKBONE}
    return {
        field.name: getattr(part, field.name)
        for field in fields(part)
        if isinstance(part, Convolution)
        or field.name in _REQUIRED_KEYS
        or getattr(part, field.name) != field.default
    }


def _oldest_version(network: Architecture, pixels: Preprocessing) -> str:
    """So that older programs open every file that they would read rightly."""
    activations = {block.activation for block in network.blocks}
    if (
        network.backbone
        or network.pool == "class_and_mean"
        or {*activations, *(layer.activation for layer in network.stem)} & {"hardswish", "silu"}
        or any(block.mlp_kernel for block in network.blocks)
    ):
        return "4"
    fits_version_2 = (
        {*_keys_of(network), *_keys_of(pixels)} <= _KEYS_OF_VERSION_2
        and network.pool in ("mean", "class")
        and activations <= {"gelu"}
        and pixels.filter in ("bilinear", "bicubic")
    )
    return "2" if fits_version_2 else "3"


def save(model: Model, path: Path, *, half: bool = False) -> None:
    """With `half`, matrices and filters are stored in 16 bits."""
    metadata = {
        "format": FORMAT,
        "format_version": _oldest_version(model.architecture, model.preprocessing),
        "architecture": json.dumps(model.architecture, default=_keys_of),
        "preprocessing": json.dumps(model.preprocessing, default=_keys_of),
        "labels": json.dumps(list(model.labels)),
    }
    tensors = {name: t.half() if half and t.ndim > 1 else t for name, t in model.stored().items()}
    write_whole(path, safetensors.torch.save(tensors, metadata))


def _blocks(entries: list[dict[str, Any]]) -> tuple[Block, ...]:
    return tuple(Block(**block) for block in entries)


def _restored(metadata: dict[str, str], tensors: dict[str, Tensor]) -> Model:
    network, pixels = json.loads(metadata["architecture"]), json.loads(metadata["preprocessing"])
    network["blocks"] = _blocks(network["blocks"])
    if backbone := network.get("backbone"):
        replaced = (backbone.get("replaced") or {}).items()
        network["backbone"] = Backbone(
            backbone["library"],
            backbone["name"],
            backbone.get("arguments") or {},
            {name: _blocks(entries) for name, entries in replaced},
        )
        network |= {"stem": (), "final_norm": "none"}
    network["stem"] = tuple(Convolution(**layer) for layer in network["stem"])
    if network.get("patches"):
        network["patches"] = Patches(**network["patches"])
    pixels |= {key: tuple(pixels[key]) for key in ("mean", "std", "fill") if pixels.get(key)}
    return (CnnClassifier if backbone else Classifier).restored(
        Architecture(**network), Preprocessing(**pixels), json.loads(metadata["labels"]), tensors
    )


def _own_metadata(path: Path) -> dict[str, str] | None:
    """None for a pretrained model, and for a backbone, which the command's reader must check."""
    if path.is_dir():
        return None
    with safetensors.safe_open(path, "pt") as file:
        metadata: dict[str, str] = file.metadata() or {}
    if metadata.get("format") != FORMAT and path.with_name("config.json").exists():
        return None
    if metadata.get("format") != FORMAT or metadata.get("format_version") not in FORMAT_VERSIONS:
        raise ValueError(f"not an {FORMAT} file of version 1 to {FORMAT_VERSIONS[-1]}")
    return None if "backbone" in json.loads(metadata["architecture"]) else metadata


def load(path: Path | str) -> Model:
    """A model file, or a pretrained model: its folder, or its name in the Hugging Face cache."""
    path = find_model(path)
    try:
        if metadata := _own_metadata(path):
            return _restored(metadata, safetensors.torch.load_file(path))
    except KeyError as error:
        raise ValueError(f"{path}: {error} is missing") from error
    except (ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise ValueError(f"{path}: {error}") from error
    contents = pretrained.read(path)
    try:
        return _restored(*contents)
    except RuntimeError as error:  # the library builds other layers than the weights hold
        raise ValueError(f"{path}: {error}") from error
