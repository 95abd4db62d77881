"""The workloads, their inputs, and the right answers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import reference

Floats = NDArray[np.float32]

WORKLOADS = Path(__file__).parent.parent / "workloads.json"
HYBRIDS = [
    {"name": "hybrid-vit-tiny", "B": 1, "N": 197, "D": 192, "S": 64, "sa_heads": 3},
    {"name": "hybrid-long", "B": 1, "N": 1024, "D": 128, "S": 64, "sa_heads": 4},
    {"name": "hybrid-batch", "B": 8, "N": 64, "D": 128, "S": 64, "sa_heads": 4},
]


def aligned(values: NDArray[Any]) -> Floats:
    """A copy on a cache line, as every library's own allocator gives."""
    memory = np.empty(values.size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    copy = memory[start : start + values.size].reshape(values.shape)
    copy[...] = values
    return copy


@dataclass(frozen=True)
class Case:
    name: str
    x: Floats
    mask: NDArray[np.bool_] | None
    weights: tuple[Floats, ...]  # mk and mv, then qkv and out for the hybrid
    form: dict[str, Any]  # norm, heads and head_mode; or sa_heads
    channels_first: bool

    @property
    def is_hybrid(self) -> bool:
        return "sa_heads" in self.form

    @property
    def inputs(self) -> list[NDArray[Any]]:
        return [self.x] if self.mask is None else [self.x, self.mask]

    @property
    def tokens(self) -> int:
        return int(self.x.shape[2 if self.channels_first else 1])

    def multiply_adds(self) -> int:
        """Those of the matrix products, on live tokens."""
        live = len(self.x) * self.tokens if self.mask is None else int(self.mask.sum())
        uses = self.form["heads"] if self.form.get("head_mode") == "shared" else 1
        scores = 2 * self.tokens * self.x.shape[2] if self.is_hybrid else 0
        return int(live * (uses * sum(w.size for w in self.weights) + scores))

    def compare(self, y: Floats) -> tuple[Any, Any, NDArray[np.bool_] | None]:
        """The first and last samples of y, what they should be, and their mask."""
        ends = sorted({0, len(y) - 1})
        x, y = (a[ends].swapaxes(1, 2) if self.channels_first else a[ends] for a in (self.x, y))
        wide = [a.astype(np.float64) for a in (x, *self.weights)]
        if self.is_hybrid:
            return y, reference.hybrid_attention(*wide, **self.form), None
        mask = None if self.mask is None else self.mask[ends]
        return y, reference.external_attention(*wide, mask=mask, **self.form), mask


def make_case(shape: dict[str, Any], batch_factor: int) -> Case:
    random = np.random.default_rng(0)

    def normal(*sizes: int, fan_in: int | None = None) -> Floats:
        return aligned(random.standard_normal(sizes, np.float32) / np.sqrt(fan_in or sizes[-1]))

    batch, tokens, channels, slots = shape["B"] * batch_factor, shape["N"], shape["D"], shape["S"]
    heads, head_mode = shape.get("heads", 1), shape.get("head_mode", "full")
    width = channels if head_mode == "full" else channels // heads
    memories = (heads,) if head_mode == "split" else ()
    slots *= heads if head_mode == "full" else 1
    weights = [normal(*memories, slots, width), normal(*memories, width, slots)]
    if "sa_heads" in shape:
        form = {"sa_heads": shape["sa_heads"]}
        weights += [normal(3 * channels, channels), normal(channels, channels)]
    else:
        form = {"norm": shape["norm"], "heads": heads, "head_mode": head_mode}
    channels_first = shape.get("layout") == "channels_first"
    x = normal(batch, *((channels, tokens) if channels_first else (tokens, channels)), fan_in=1)
    lengths = random.integers(1, tokens, (batch, 1), endpoint=True)
    mask = np.arange(tokens) < lengths if shape.get("ragged") else None
    if "live_share" in shape:
        mask = random.random((batch, tokens)) < shape["live_share"]
        mask[:, 0] = True
    return Case(shape["name"], x, mask, tuple(weights), form, channels_first)


def sizes_of(shape: dict[str, Any], batch_factor: int) -> dict[str, float]:
    """As the report takes them."""
    return {size: shape[size] for size in "NDS"} | {"B": shape["B"] * batch_factor}


def load_shapes(path: Path | None) -> list[dict[str, Any]]:
    return [*json.loads((path or WORKLOADS).read_text()), *([] if path else HYBRIDS)]
