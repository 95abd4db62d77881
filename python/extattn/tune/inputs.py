"""A trial's arrays, and what the reference makes of them.

The trial's program makes the same arrays from their sizes, so a runner need not carry them.
"""

import importlib.util
import math
from functools import cache, cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..generate.cache import SOURCES
from .workload import Workload

Shape = tuple[int, ...]


@cache
def _reference() -> ModuleType:
    found = importlib.util.spec_from_file_location("reference", SOURCES / "tests/reference.py")
    assert found is not None
    assert found.loader is not None
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def _values(number: int, shape: Shape, bound: float) -> NDArray[np.float32]:
    """As trial.cpp makes its array of this number."""
    bits = np.arange(math.prod(shape), dtype=np.uint32) + np.uint32(number << 28)
    bits *= np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x85EBCA77)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE3D)
    values = np.float32(bound / 2**15) * ((bits >> 16).astype(np.float32) - np.float32(2**15))
    return values.reshape(shape)


def _arrays(work: Workload) -> dict[str, tuple[Shape, float]]:
    """Each one's shape and deviation, in trial.cpp's order. Logits have about unit variance."""
    tokens, channels, heads = work["tokens"], work["channels"], work["heads"]
    arrays: dict[str, tuple[Shape, float]] = {"x": ((work["batch"], tokens, channels), 1)}
    arrays |= dict.fromkeys(["mk", "mv", "key_bias", "value_bias", "qkv", "out"], ((0,), 0))
    if work["form"] != "sa":
        slots, width = work["slots"], channels // heads
        keys, values = {
            "full": ((heads * slots, channels), (work["out_channels"], heads * slots)),
            "split": ((heads, slots, width), (heads, width, slots)),
            "shared": ((slots, width), (width, slots)),
        }[work["head_mode"]]
        # Where weights sum to 1 over the tokens, a bias or self-attention would drown them.
        gain = 1 if work["norm"] in ("softmax_l1", "slot_softmax") else tokens / slots
        gain /= tokens if work["scale_by_tokens"] else 1
        arrays["mk"], arrays["mv"] = (keys, keys[-1] ** -0.5), (values, gain)
        arrays["key_bias"], arrays["value_bias"] = (keys[:-1], 0.1), (values[:-1], 0.05)
    if work["form"] != "ea":
        arrays["qkv"] = ((3 * channels, channels), channels**-0.5)
        arrays["out"] = ((channels, channels), channels**-0.5)
    return arrays


class Inputs:
    def __init__(self, workload: Workload) -> None:
        self._work = workload
        self._y_shape = (workload["batch"], workload["tokens"], workload["out_channels"])
        self._arrays = {
            name: (shape, deviation * math.sqrt(3))
            for name, (shape, deviation) in _arrays(workload).items()
        }

    def arguments(self, *, zeros: bool = False) -> list[str]:
        """trial.cpp's, from the batch on."""
        numbers: list[float] = [*self._y_shape[:2], math.prod(self._y_shape)]
        for shape, bound in self._arrays.values():
            numbers += [math.prod(shape), 0 if zeros else bound]
        return [str(number) for number in numbers]

    @cached_property
    def expected(self) -> Any:
        work, reference = self._work, _reference()
        arrays = {
            name: _values(number, *array)
            for number, (name, array) in enumerate(self._arrays.items(), 1)
        }
        x, qkv, out = (arrays.pop(name) for name in ("x", "qkv", "out"))

        def external(tokens: Any) -> Any:
            form = {
                name: work[name]
                for name in ("norm", "heads", "head_mode", "eps", "scale_by_tokens")
            }
            return reference.external_attention(tokens, **arrays, **form)

        def own(tokens: Any) -> Any:
            return reference.self_attention(tokens, qkv, out, work["sa_heads"], work["window"])

        if work["form"] != "hybrid":
            return external(x) if work["form"] == "ea" else own(x)
        low = reference.low_pass(x, work["over"], (work["grid_height"], work["grid_width"]))
        return external(low) + own(x - low)

    def fault_in(self, y: bytes) -> str | None:
        if len(y) != 4 * self.expected.size:
            return f"it gave {len(y)} bytes of y, not {4 * self.expected.size}"
        error = _reference().error(np.frombuffer(y, "<f4").reshape(self._y_shape), self.expected)
        most = _reference().TOLERANCE[self._work["precision"]]
        return None if error <= most else f"its error is {error:.2g}, and the most is {most:.2g}"
