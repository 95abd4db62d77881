"""Lets a run go on after an interrupt."""

import io
import pickle
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from .files import write_whole

_SECONDS_BETWEEN_SAVES = 30
# Those of 0.2.0 have none. Their memories, and the optimiser's moments, are on another scale.
_VERSION = 2


class Checkpoint:
    """A file that belongs to one run. `identity` holds all that decides the run's result."""

    def __init__(self, path: Path, identity: dict[str, object]) -> None:
        self.path, self.identity = path, {name: repr(value) for name, value in identity.items()}
        self.saved_at = time.monotonic()
        self.state = self._read() if path.exists() else None

    def _read(self) -> dict[str, Any]:
        advice = "Delete it to start again"
        try:
            saved = torch.load(self.path, "cpu", weights_only=True)
            identity, state = saved["identity"], dict(saved["state"])
        except (RuntimeError, OSError, EOFError, LookupError, pickle.UnpicklingError) as error:
            raise ValueError(f"{self.path} is damaged. {advice}") from error
        if saved.get("version") != _VERSION:
            writer = "another version of extattn" if "version" in saved else "extattn 0.2.0"
            raise ValueError(
                f"{self.path} was written by {writer}. "
                "Finish the run with that version, or delete the file to start again"
            )
        if changed := [name for name, v in self.identity.items() if identity.get(name) != v]:
            raise ValueError(f"{self.path} is of a run with other {', '.join(changed)}. {advice}")
        return state

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at > _SECONDS_BETWEEN_SAVES

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save({"version": _VERSION, "identity": self.identity, "state": state}, content)
        write_whole(self.path, content.getbuffer())
        self.saved_at = time.monotonic()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM in a list, so that a step is never left half applied."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
