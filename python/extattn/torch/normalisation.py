"""From scores to attention, in PyTorch's own operations."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .._form import SHORTEST_LENGTH, Form
from . import modes

# From this eps up, a weight whose numerator underflows is too small to matter.
_LEAST_DIRECT_EPS = 1e-12


class Axes(NamedTuple):
    """Where they lie in the scores, whose first axis is B. A single head has no axis."""

    tokens: int
    heads: int | None
    slots: int

    def along(self, axis: int, values: Tensor) -> Tensor:
        """[B, n], shaped to broadcast along that axis of the scores."""
        for other in range(1, 3 if self.heads is None else 4):
            values = values if other == axis else values.unsqueeze(other)
        return values


def _fill(values: Tensor, keep: Tensor | None, filler: float) -> Tensor:
    return values if keep is None else torch.where(keep, values, filler)


def _times(values: Tensor, *factors: Tensor | int | None) -> Tensor:
    for factor in factors:
        values = values if factor is None else values * factor
    return values


def _unit_length(scores: Tensor, axis: int) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(scores.detach(), dim=axis, keepdim=True)
    if modes.is_for_onnx():
        return scores / length.clamp(min=SHORTEST_LENGTH)
    # The slope there is 1e12, which would swamp every other token's gradient.
    short = length < SHORTEST_LENGTH
    # The length of zeros has no second derivative, so ones stand in for them.
    steady = torch.where(short, 1, scores)
    unit = steady / torch.linalg.vector_norm(steady, dim=axis, keepdim=True)
    return torch.where(short, scores.detach() / SHORTEST_LENGTH, unit)


def _softmax(scores: Tensor, axis: int, log: bool = False) -> Tensor:
    # ONNX Runtime swaps the axis with the last, which is several times quicker if they touch.
    if axis == 1 and scores.ndim == 4:
        batch, rows, heads, columns = scores.shape
        merged = scores.reshape(batch, rows, heads * columns)
        return _softmax(merged, axis, log).reshape(scores.shape)
    return scores.log_softmax(axis) if log else scores.softmax(axis)


def normalise(
    form: Form, scores: Tensor, axes: Axes, mask: Tensor | None, used: Tensor | None
) -> Tensor:
    """mask [B, N] is true for live tokens, and used [B, S] for the slots that take part."""
    live = None if mask is None else axes.along(axes.tokens, mask)
    used = None if used is None else axes.along(axes.slots, used)
    keep = used if live is None else live if used is None else live & used
    gain: Tensor | int | None = None
    if form.scale_by_tokens:
        gain = scores.shape[axes.tokens]
        if live is not None:
            gain = live.to(scores.dtype).sum(axes.tokens, keepdim=True)
    # Finite, so that a sample with no live token gives no NaN, forwards or backwards.
    absent = torch.finfo(scores.dtype).min / 4
    by_slots = form.norm.startswith("slot")
    first, second = (axes.slots, axes.tokens) if by_slots else (axes.tokens, axes.slots)

    if form.norm.endswith("_l1") and form.eps < _LEAST_DIRECT_EPS:
        # p / (eps + sum p) from log p, which stays exact where every p underflows.
        log_p = _fill(_softmax(_fill(scores, keep, absent), first, log=True), keep, absent)
        attention = _softmax(log_p, second)
        if form.eps > 0:
            attention = attention * (log_p.logsumexp(second, True) - math.log(form.eps)).sigmoid()
        return _times(_fill(attention, keep, 0), gain)

    if form.norm == "l2_softmax":
        scores = _unit_length(_fill(scores, used, 0), axes.slots)
    if by_slots:
        p = _fill(_softmax(_fill(scores, used, absent), first), keep, 0)
        factor = gain
    else:
        p = _times(_softmax(_fill(scores, live, absent), first), used)
        factor = gain if live is None else _times(live.to(p.dtype), gain)
    if form.norm.endswith("_l1"):
        factor = _times((form.eps + p.sum(second, keepdim=True)).reciprocal(), factor)
    return _times(p, factor)
