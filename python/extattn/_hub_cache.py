"""Finds a model by its name: one that comes with extattn, or one in the Hugging Face cache."""

import os
from pathlib import Path

_BUNDLED = ("imagenet", "cifar10")


def bundled_model(name: str) -> Path:
    package, file = Path(__file__).parent, f"{name}.safetensors"
    return package / file if (package / file).exists() else package.parents[1] / "models" / file


def find_model(model: str | os.PathLike[str]) -> Path:
    """A path that exists. Otherwise it raises OSError."""
    path = Path(model)
    # A file or a model's folder of that name comes first. A folder of photos does not.
    if os.fspath(model) in _BUNDLED and not any(
        each.is_file() for each in (path, path / "config.json", path / "model.safetensors")
    ):
        return bundled_model(path.name)
    if not path.exists():
        from . import _native  # late, since a model file opens in a checkout that was never built

        try:
            path = Path(os.fsdecode(_native.find_model(os.fsencode(model))))
        except ValueError as error:
            raise FileNotFoundError(error) from None
    path.stat()
    return path
