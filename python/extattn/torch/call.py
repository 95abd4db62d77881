"""The arguments of a call, and their checks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._form import Form, Sizes
from . import modes


class Weights(NamedTuple):
    """In the order of extattn_weights."""

    mk: Tensor
    mv: Tensor
    key_bias: Tensor | None = None
    value_bias: Tensor | None = None
    gate_weight: Tensor | None = None
    gate_bias: Tensor | None = None
    qkv: Tensor | None = None
    out: Tensor | None = None
    qkv_bias: Tensor | None = None
    out_bias: Tensor | None = None


class Call(NamedTuple):
    """x has three axes. The weights are in the order of Weights."""

    x: Tensor
    weights: Sequence[Any]
    mask: Tensor | None = None
    active_slots: Tensor | None = None
    channels_first: bool = False
    return_attention: bool = False
    return_used_slots: bool = False
    dtype: torch.dtype | None = None  # of the kernels' y, if not x's
    dropout: float = 0.0
    seed: Tensor | None = None  # for the kernels' dropout


def check_form(form: Form, sizes: Sizes) -> None:
    """What Form.options leaves to the C API."""
    if not 0 <= form.eps < math.inf:
        raise ValueError(f"eps must be finite and at least 0, not {form.eps}")
    if form.sa_heads is not None and sizes.channels % form.sa_heads:
        raise ValueError(f"sa_heads ({form.sa_heads}) must divide channels ({sizes.channels})")
    if (form.over == "grid") != (form.grid is not None):
        raise ValueError(f"over='grid' and a grid go together, not {form.over!r} and {form.grid}")


def check_dropout(dropout: float) -> None:
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")


def _expect(name: str, axes: str, wanted: Sequence[int], tensor: Tensor | None, x: Tensor) -> None:
    if tensor is None:
        return
    if tuple(tensor.shape) != tuple(wanted):
        raise ValueError(f"{name} must be {axes} = {list(wanted)}, not {list(tensor.shape)}")
    if tensor.device != x.device:
        raise ValueError(f"{name} must be on {x.device}, as x is, not on {tensor.device}")


def check_x(x: Tensor, channels: int, channels_first: bool) -> None:
    has_axes = x.ndim >= 3 if channels_first else x.ndim == 3
    if has_axes and x.shape[1 if channels_first else 2] == channels:
        return
    if channels_first:
        axes = "[B, D, N] (samples, channels, tokens) or [B, D, H, W]"
        swapped = x.ndim == 3 and x.shape[2] == channels
        advice = "; if it is tokens first, pass channels_first=False"
    else:
        axes = "[B, N, D] (samples, tokens, channels)"
        swapped = x.ndim >= 3 and x.shape[1] == channels
        advice = "; if it is channels first, pass channels_first=True"
    raise ValueError(f"x must be {axes} with D = {channels}, not {list(x.shape)}{advice * swapped}")


def check(form: Form, call: Call) -> None:
    """Refuses what broadcasting would let the formulas get wrong. It needs no extension."""
    x, (mk, mv, *_), counts = call.x, call.weights, call.active_slots
    form.config(mk.shape, mv.shape)
    sizes = form.sizes(mk.shape, mv.shape)
    check_form(form, sizes)
    check_x(x, sizes.channels, call.channels_first)
    batch, tokens = x.shape[0], x.shape[2 if call.channels_first else 1]
    for (name, axes, shape), weight in zip(form.weight_specs(sizes), call.weights, strict=False):
        if name in ("mk", "mv") and mk.ndim > form.memory_rank:
            axes, shape = "[B, " + axes[1:], (batch, *shape)
        _expect(name, axes, shape, weight, x)
    _expect("mask", "[B, N]", (batch, tokens), call.mask, x)
    _expect("active_slots", "[B]", (batch,), counts, x)
    if form.grid is not None:
        height, width = form.grid
        if call.mask is not None:
            raise ValueError("a low-pass over a grid takes no mask: the live tokens form no grid")
        if tokens != height * width:
            raise ValueError(
                f"a grid of {height} x {width} needs {height * width} tokens, not {tokens}"
            )
    # Reading them from a GPU would make the host wait.
    if counts is None or not counts.is_cpu or modes.is_recorded() or modes.is_transformed():
        return
    if ((counts < 1) | (counts > sizes.slots)).any():
        raise ValueError(f"active_slots must be from 1 to {sizes.slots}, not {counts.tolist()}")
