"""Folds affine steps into the memories beside them."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .axes import Axes, Axis
from .graph import Value
from .named import Algebra, Named
from .search import Step


class Affine(NamedTuple):
    weight: Named
    bias: Named | None = None


@dataclass
class Folder:
    algebra: Algebra
    axes: Axes
    operands: Mapping[Value, Named]
    kept: Sequence[Axis]  # the heads and the slots, which folding never sums over

    def _scale_and_shift(self, step: Step) -> tuple[Named | None, Named | None]:
        given = [self.operands[each] for each in step.operands if each in self.operands]
        kind = step.op.kind if given else "same"
        if kind == "batch_norm":
            mean, variance, *learnt = (each.array for each in given)
            scale = (variance + step.op.number) ** -0.5 * (learnt[0] if learnt else 1)
            shift = (learnt[1] if learnt else 0) - mean * scale
            return Named(scale, given[0].axes), Named(shift, given[0].axes)
        if kind in ("multiply", "divide"):
            array, axes = given[0]
            return Named(array if kind == "multiply" else 1 / array, axes), None
        if kind in ("add", "subtract"):
            array, axes = given[0]
            return None, Named(array if kind == "add" else -1 * array, axes)
        return None, None

    def _plus(self, bias: Named | None, more: Named | None) -> Named | None:
        return self.algebra.combine(operator.add, bias, more) if bias and more else bias or more

    def _times(self, named: Named, scale: Named | None) -> Named:
        return self.algebra.combine(operator.mul, named, scale) if scale else named

    def _then(self, memory: Affine, step: Step) -> Affine:
        weight, bias = memory
        if step.op.kind != "product":
            scale, shift = self._scale_and_shift(step)
            return Affine(
                self._times(weight, scale), self._plus(bias and self._times(bias, scale), shift)
            )
        layer, summed = self.operands[step.operands[0]], self.axes.reduced_by(step.op)
        return Affine(
            self.algebra.contract(weight, layer, [a for a in summed if a not in self.kept]),
            bias and self.algebra.contract(bias, layer, summed),
        )

    def _after(self, step: Step, memory: Affine) -> Affine:
        weight, bias = memory
        channels = [axis for axis in weight.axes if axis not in self.kept]
        if step.op.kind == "product":
            layer, read = self.operands[step.operands[0]], self.axes.of(step.stream)
            return Affine(
                self.algebra.contract(weight, layer, [a for a in channels if a not in read]), bias
            )
        scale, shift = self._scale_and_shift(step)
        added = shift and self.algebra.contract(weight, shift, channels)
        return Affine(self._times(weight, scale), self._plus(bias, added))

    def keys(self, steps: Sequence[Step], before: Sequence[Step]) -> Affine:
        memory = Affine(self.operands[steps[0].operands[0]])
        for step in steps[1:]:
            memory = self._then(memory, step)
        for step in before:
            memory = self._after(step, memory)
        return memory

    def values(self, steps: Sequence[Step], after: Sequence[Step]) -> Affine:
        # What scales the attention may scale Mv instead.
        memory = Affine(self.operands[steps[-1].operands[0]])
        for step in (*steps[:-1], *after):
            memory = self._then(memory, step)
        return memory
