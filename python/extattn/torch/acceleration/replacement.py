"""One call to the kernels, in place of the operations that a plan covers."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ...recognise import Plan, Value
from ...recognise.graph import Subsampled
from ...recognise.named import Algebra
from .. import serving
from ..functional import attend, precision_for

# Relative to the output's length. The original's own rounding counts too.
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}


class _Tensors:
    @staticmethod
    def size(array: Tensor, dim: int) -> int:
        return array.shape[dim]

    @staticmethod
    def reshape(array: Any, shape: Sequence[int]) -> Tensor:
        return (array if isinstance(array, Tensor) else torch.tensor(array)).reshape(shape)

    @staticmethod
    def permute(array: Tensor, order: Sequence[int]) -> Tensor:
        return array.permute(*order)

    @staticmethod
    def expand(array: Tensor, shape: Sequence[int]) -> Tensor:
        return array.expand(shape)

    einsum = staticmethod(torch.einsum)


@dataclass
class Visit:
    """What belongs to the module that is running, since modules of one class share their graphs."""

    precision: str | None
    packed: dict["Replacement", tuple[serving.Packed, Tensor | None]] = field(default_factory=dict)
    checked: dict["Replacement", str | None] = field(default_factory=dict)  # why not, if it failed


VISIT: ContextVar[Visit] = ContextVar("visit")


class Replacement:
    def __init__(
        self,
        plan: Plan,
        handles: Sequence[Any],
        original: Callable[..., Tensor],
        like: Tensor,
        graph: object,
    ) -> None:
        """It takes the values of `handles`, as `original` does. `like` is an example's output."""
        self.plan, self.original, self.dtype = plan, original, like.dtype
        self.graph = graph
        self.values = [plan.source, *plan.arrays, *filter(None, [plan.match.mask])]
        handle = plan.source.handle
        is_strided = isinstance(handle, Subsampled)
        self.steps = [slice(None, None, step) for step in handle.strides] if is_strided else None
        own = [handle.handle if is_strided else handle, *(v.handle for v in self.values[1:])]
        self.places = [handles.index(each) for each in own]
        # A later view may count on the order in memory.
        self.order = sorted(range(like.ndim), key=like.stride().__getitem__, reverse=True)
        self.is_plain = like.is_contiguous()
        self.__name__ = "external_attention"

    def _given(self, inputs: Sequence[Any]) -> dict[Value, Any]:
        given = {
            value: inputs[place] for value, place in zip(self.values, self.places, strict=True)
        }
        return given | {self.plan.source: self._subsampled(given[self.plan.source])}

    def _subsampled(self, source: Any) -> Any:
        return source[(..., *self.steps)] if self.steps else source

    def __call__(self, *inputs: Any) -> Tensor:
        visit, given = VISIT.get(), self._given(inputs)
        if self._has_weighted_mask(given):
            return self.original(*inputs)
        if self not in visit.checked:
            visit.checked[self] = self._check(given, inputs)
        if visit.checked[self] is not None:
            return self.original(*inputs)
        y = self._run(given, visit.precision, visit).to(self.dtype)
        if self.is_plain:
            return y.contiguous()
        return y.permute(self.order).contiguous().movedim(tuple(range(y.ndim)), self.order)

    def _has_weighted_mask(self, given: dict[Value, Any]) -> bool:
        """A mask that the model multiplies by may hold more than zeros and ones."""
        match = self.plan.match
        if match.mask is None or match.normalisation.takes_any_mask:
            return False
        return bool(given[match.mask].ne(given[match.mask].bool()).any())

    @torch.no_grad()
    def _check(self, given: dict[Value, Any], inputs: Sequence[Any]) -> str | None:
        if self.plan.match.dropout:  # the same operations were checked without it
            return None
        want, got = self.original(*inputs).float(), self._run(given, "f32", None).float()
        known = want.isfinite()
        error = float((got - want)[known].norm() / want[known].norm().clamp(min=1e-30))
        is_close = error <= _TOLERANCES[self.dtype]
        return None if is_close else f"the kernels' output differed from the model's by {error:.1g}"

    def _run(self, given: dict[Value, Any], precision: str | None, visit: Visit | None) -> Tensor:
        plan, match = self.plan, self.plan.match
        algebra = plan.algebra(_Tensors, given)
        x, mask = plan.x(algebra, given[plan.source]), None
        if match.mask is not None:
            truth = given[match.mask].bool()
            mask = plan.mask(algebra, truth if match.normalisation.is_live else ~truth)
        are_fixed = all(each.is_constant for each in plan.arrays) and not match.dropout
        if visit is not None and are_fixed and serving.is_plain_call(x, mask):
            packed, addend = self._packed(
                algebra, given, precision or precision_for(x, self.dtype), visit
            )
            if plan.channels_first and x.stride(1) == 1:
                y = packed(x.mT, mask, False, self.dtype).mT
            else:
                y = packed(x, mask, plan.channels_first, self.dtype)
        else:
            *weights, addend = self._weights(algebra, given)
            form = plan.form._replace(precision=precision)
            y = attend(form, weights, x, mask, None, plan.channels_first, dropout=match.dropout)
        return plan.result(algebra, y if addend is None else y + addend.to(y.dtype))  # type: ignore[no-any-return]

    def _weights(self, algebra: Algebra, given: dict[Value, Any]) -> list[Any]:
        arrays = {each: given[each] for each in self.plan.arrays}
        if not self.plan.folded_layers:
            return self.plan.weights(algebra, arrays)
        wide = self.plan.weights(algebra, {key: each.double() for key, each in arrays.items()})
        return [None if each is None else each.float() for each in wide]

    def _packed(
        self, algebra: Algebra, given: dict[Value, Any], precision: str, visit: Visit
    ) -> tuple[serving.Packed, Tensor | None]:
        arrays = [given[each].contiguous() for each in self.plan.arrays]
        kept = visit.packed.get(self)
        if kept is None or not kept[0].is_current(precision, arrays):
            *weights, addend = self._weights(algebra, given)
            form = self.plan.form._replace(precision=precision)
            # One graph runs at a time, so the packed weights of the others are let go.
            for other in [each for each in visit.packed if each.graph is not self.graph]:
                del visit.packed[other]
            kept = visit.packed[self] = serving.Packed(form, arrays, lambda: weights), addend
        return kept

    def stand_in(self, value: Value) -> Callable[..., Tensor]:
        """For what asks only the shape of a value that is no longer computed."""
        plan, dims = self.plan, self.plan.match.axes.dims(value)

        def of_that_shape(source: Tensor, *arrays: Tensor) -> Tensor:
            given = dict(zip(plan.sized_by, (self._subsampled(source), *arrays), strict=True))
            return source.new_empty(()).expand(plan.algebra(_Tensors, given).shape(dims))

        return of_that_shape
