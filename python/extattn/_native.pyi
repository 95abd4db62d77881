from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from ._form import Config

class DLPack(Protocol):
    # NumPy declares __dlpack__ for numbers alone, which would shut out masks.
    def __dlpack_device__(self) -> Any: ...

_Out = TypeVar("_Out", bound=DLPack)
_Counts: TypeAlias = DLPack | Sequence[int] | int | None

def version() -> str: ...
def targets() -> list[str]: ...
def find_model(model: bytes) -> bytes: ...
def read_model(path: bytes) -> tuple[dict[str, str], dict[str, tuple[list[int], bytearray]]]: ...

class Classifier:
    def __init__(
        self,
        model: bytes,
        labels: bytes,
        precision: int,
        threads: int,
        target: str | None,
        size: int,
    ) -> None: ...
    def labels(self) -> list[str]: ...
    def embedding_size(self) -> int: ...
    def logits(self, images: list[tuple[NDArray[np.uint8], int]]) -> bytes: ...
    def embed(self, images: list[tuple[NDArray[np.uint8], int]]) -> bytes: ...
    def classify(self, images: list[tuple[NDArray[np.uint8], int]], top: int) -> bytes: ...

class Operator:
    def __init__(
        self,
        config: Config,
        weights: list[Any] | None,
        threads: int,
        target: str | None,
        gpu: int | None,
        openmp: int = 0,
    ) -> None: ...
    @overload
    def __call__(
        self,
        x: DLPack,
        *,
        mask: DLPack | None = None,
        active_slots: _Counts = None,
        channels_first: bool = False,
        out: None = None,
        return_attention: Literal[False] = False,
        return_used_slots: Literal[False] = False,
    ) -> NDArray[np.float32]: ...
    @overload
    def __call__(
        self,
        x: DLPack,
        *,
        mask: DLPack | None = None,
        active_slots: _Counts = None,
        channels_first: bool = False,
        out: _Out,
        return_attention: Literal[False] = False,
        return_used_slots: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def __call__(
        self,
        x: DLPack,
        *,
        mask: DLPack | None = None,
        active_slots: _Counts = None,
        channels_first: bool = False,
        out: DLPack | None = None,
        return_attention: bool = False,
        return_used_slots: bool = False,
    ) -> Any: ...
    def _call_with(
        self,
        weights: list[Any],
        x: DLPack,
        mask: DLPack | None,
        active_slots: _Counts,
        channels_first: bool,
        out: DLPack | None,
        return_attention: bool,
        return_used_slots: bool,
    ) -> Any: ...
    def _run(
        self,
        inputs: tuple[object, ...],
        y: object,
        attention: object,
        used_slots: object,
        allocate: Callable[[int], object] | None,
        stream: int,
    ) -> None: ...
    def _split(self, x: object, low: object, high: object, stream: int) -> None: ...
    def _run_backward(
        self,
        inputs: tuple[object, ...],
        of_y: object,
        gradients: list[object],
        allocate: Callable[[int], object] | None,
        stream: int,
    ) -> None: ...

class Snapshot:
    def __init__(self, arrays: list[object]) -> None: ...
    def holds(self, arrays: list[object]) -> bool: ...
