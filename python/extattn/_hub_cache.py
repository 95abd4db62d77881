"""Finds a model by its name in the Hugging Face cache."""

import os
from pathlib import Path


def find_model(model: str | os.PathLike[str]) -> Path:
    """A path that exists. Otherwise it raises OSError."""
    path = Path(model)
    if not path.exists():
        from . import _native  # late, since a model file opens in a checkout that was never built

        try:
            path = Path(os.fsdecode(_native.find_model(os.fsencode(model))))
        except ValueError as error:
            raise FileNotFoundError(error) from None
    path.stat()
    return path
