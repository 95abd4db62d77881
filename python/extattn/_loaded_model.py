"""A model in the library's memory, which a pickle carries whole."""

import json
import os
import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from . import _native

_WEIGHTS = "model.safetensors"
_CONFIGURATION = ("config.json", "preprocessor_config.json", "processor_config.json")
_PIECE_BYTES = 16 << 20


class Settings(NamedTuple):
    precision: int
    threads: int
    target: str | None
    size: int


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class _Snapshot:
    """A file's bytes as they are now. A large file is held open, so it may still be replaced."""

    def __init__(self, path: Path) -> None:
        self._path, self._small, self._is_intact = path.absolute(), None, True
        with path.open("rb") as file:
            self._status = os.fstat(file.fileno())
            if self._status.st_size <= _PIECE_BYTES:
                self._small = file.read()
            else:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)

    def compare_with_path(self) -> None:
        try:
            self._is_intact = _version(self._path.stat()) == _version(self._status)
        except OSError:
            self._is_intact = False

    def pieces(self) -> list[bytes]:
        if self._small is not None:
            pieces = [self._small]
        else:
            offsets = range(0, self._status.st_size, _PIECE_BYTES)
            pieces = [os.pread(self._descriptor, _PIECE_BYTES, offset) for offset in offsets]
            self._is_intact &= _version(os.fstat(self._descriptor)) == _version(self._status)
        if not self._is_intact:
            raise pickle.PicklingError(f"{self._path} has changed since the model was loaded")
        return pieces


def _has_own_format(weights: Path) -> bool:
    """The library says what is wrong with a file that is malformed."""
    with weights.open("rb") as file:
        header = file.read(min(int.from_bytes(file.read(8), "little"), _PIECE_BYTES))
    try:
        return bool(json.loads(header)["__metadata__"]["format"] == "extattn-classifier")
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _files_of(model: Path) -> dict[str, Path]:
    """What the library reads, under the names that it has in a folder."""
    weights = model / _WEIGHTS if model.is_dir() else model
    if not weights.is_file():
        return {}
    beside = () if weights == model and _has_own_format(weights) else _CONFIGURATION
    files = {name: weights.parent / name for name in beside}
    return {_WEIGHTS: weights} | {name: path for name, path in files.items() if path.is_file()}


class LoadedModel:
    """It never changes, so copies share it."""

    def __init__(self, model: Path, labels: Path | None, settings: Settings) -> None:
        self.settings = settings
        self._files = {name: _Snapshot(path) for name, path in _files_of(model).items()}
        self.native = _native.Classifier(
            os.fsencode(model), os.fsencode(labels) if labels else b"", *settings
        )
        # A trainer may have saved a newer model meanwhile.
        for file in self._files.values():
            file.compare_with_path()

    def __deepcopy__(self, memo: object) -> "LoadedModel":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        files = {name: file.pieces() for name, file in self._files.items()}
        return _restore, (files, *self.settings)


def _restore(
    files: dict[str, list[bytes]], precision: int, threads: int, target: str | None, size: int = 0
) -> LoadedModel:
    with tempfile.TemporaryDirectory(prefix="extattn-") as folder:
        for name, pieces in files.items():
            with Path(folder, name).open("wb") as file:
                file.writelines(pieces)
        return LoadedModel(Path(folder), None, Settings(precision, threads, target, size))
