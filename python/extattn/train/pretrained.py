"""Reads a model that transformers or timm saved, by the command's own reader."""

import os
from pathlib import Path

import torch
from torch import Tensor


def read(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    """The metadata and the tensors that a model file would hold."""
    # Imported here, since a model file opens in a checkout that was never built.
    try:
        from .._native import read_model
    except ImportError as error:
        raise ValueError(
            f"{path}: a pretrained model needs extattn's extension, which `pip install .` builds"
        ) from error
    metadata, tensors = read_model(os.fsencode(path))
    return metadata, {
        name: torch.frombuffer(values, dtype=torch.float32).view(shape)
        for name, (shape, values) in tensors.items()
    }
