"""Follows axes through reshapes, transposes and products, however a model spells them.

Each dimension of a value is a run of axes. Dimensions that must line up are cut at the same places,
and their parts become the same axes. A dimension of size 1 has none.
"""

import itertools
from collections.abc import Iterable, Sequence

from .graph import REDUCTIONS, Op, Value


class NotAttentionError(Exception):
    """With the reason, for the report."""


class Axis:
    _births = itertools.count()

    def __init__(self, size: int) -> None:
        self.size, self.birth = size, next(self._births)
        self.parts: list[Axis] | None = [] if size == 1 else None  # what has taken its place


Dims = list[list[Axis]]


def leaves(axes: Iterable[Axis]) -> list[Axis]:
    return [
        leaf for axis in axes for leaf in ([axis] if axis.parts is None else leaves(axis.parts))
    ]


def _line_up(first: Sequence[Axis], second: Sequence[Axis]) -> None:
    while (first := leaves(first)) and (second := leaves(second)):
        # Of two that are equal, the older stays, since it may have a role already.
        small, large = sorted((first[0], second[0]), key=lambda axis: (axis.size, axis.birth))
        if small is large:
            first, second = first[1:], second[1:]
        elif not small.size or large.size % small.size or {small, large} <= {*first} & {*second}:
            raise NotAttentionError("a reshape mixes its axes")
        else:
            large.parts = [small, Axis(large.size // small.size)]


class Axes:
    def __init__(self) -> None:
        self._dims: dict[Value, list[Axis]] = {}

    def dims(self, value: Value) -> Dims:
        return [leaves([dim]) for dim in self._own(value)]

    def of(self, value: Value) -> list[Axis]:
        return leaves(self._own(value))

    def reduced_by(self, op: Op) -> list[Axis]:
        """What a product or a reduction sums over."""
        if op.kind == "product":
            kept = self.of(op.output)
            return [axis for axis in self.of(op.inputs[0]) if axis not in kept]
        dims = self._own(op.inputs[0])
        return leaves(dims[dim] for dim in op.dims) if op.kind in REDUCTIONS else []

    def follow(self, op: Op) -> None:
        """Lines up the operation's inputs and its output."""
        output, *inputs = (self._own(each) for each in (op.output, *op.inputs))
        if op.kind == "reshape":
            _line_up(inputs[0], output)
        elif op.kind == "permute":
            _line_up([inputs[0][dim] for dim in op.dims], output)
        elif op.kind == "batch_norm":
            _line_up(inputs[0], output)
            for each in inputs[1:]:
                _line_up(each, output[1:2])
        elif op.kind == "product":
            known: dict[object, Axis] = {}
            for labels, dims in zip(op.labels, (*inputs, output), strict=True):
                for label, dim in zip(labels, dims, strict=True):
                    if dim.size != 1:
                        _line_up([known.setdefault(label, dim)], [dim])
        else:  # broadcasting, which a reduction's size of 1 follows too
            for dims in inputs:
                for dim, other in zip(reversed(dims), reversed(output), strict=False):
                    _line_up([dim], [other])

    def _own(self, value: Value) -> list[Axis]:
        if value not in self._dims:
            self._dims[value] = [Axis(size) for size in value.shape]
        return self._dims[value]
