"""Tells which normalisation some operations are, by running them on small scores."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._form import NORM_STEPS, SHORTEST_LENGTH
from .axes import Axes, Axis, NotAttentionError
from .graph import LAYOUTS, REDUCTIONS, Op, Value

Array = NDArray[np.float64]
Places = tuple[int, ...]
_TOLERANCE = 1e-4


def _logsumexp(x: Array, axes: Places) -> Any:
    peak = x.max(axes, keepdims=True)
    return peak + np.log(np.exp(x - peak).sum(axes, keepdims=True))


_NOT_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "truth": lambda x: x != 0,
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "logsumexp": _logsumexp,
    "log_softmax": lambda x, axes: x - _logsumexp(x, axes),
    "softmax": lambda x, axes: np.exp(x - _logsumexp(x, axes)),
}


class Normalisation(NamedTuple):
    norm: str
    eps: float
    scale_by_tokens: bool
    is_live: bool  # the truth of the mask for a token that takes part
    takes_any_mask: bool = True  # or only zeros and ones


class Steps(NamedTuple):
    """The operations from the scores to the attention, and those that prepare their mask."""

    ops: Sequence[Op]
    scores: Value
    attention: Value
    mask: Value | None


class _Probe:
    """Every value is an array with all of the scores' axes in one order, so layouts do nothing."""

    def __init__(self, steps: Steps, axes: Axes, tokens: list[Axis], slots: list[Axis]) -> None:
        self.steps, self.axes, self.order = steps, axes, axes.of(steps.scores)
        self.places = {"tokens": self._places(tokens), "slots": self._places(slots)}
        self.shape = [
            5 if [axis] == tokens[:1] else 3 if axis in slots else 2 for axis in self.order
        ]
        self.real_tokens = math.prod(axis.size for axis in tokens)
        self.tokens = math.prod(self.shape[place] for place in self.places["tokens"])
        self.live = np.ones([1] * len(self.shape), bool)
        if steps.mask is not None:
            own = self._places(axes.of(steps.mask))
            shape = [size if place in own else 1 for place, size in enumerate(self.shape)]
            self.live = np.arange(math.prod(shape)).reshape(shape) % 7 != 1
        self.random = np.random.default_rng(0).normal(size=self.shape) * 2

    def _places(self, axes: Sequence[Axis]) -> Places:
        return tuple(self.order.index(axis) for axis in axes)

    def scores(self, scale: float = 1, drop: float = 0) -> Array:
        """The last token is scaled, and it and the last slot lie `drop` lower."""
        scores = self.random.copy()
        for name, places in self.places.items():
            last = tuple(-1 if place in places else slice(None) for place in range(scores.ndim))
            scores[last] = scores[last] * (scale if name == "tokens" else 1) - drop
        return scores

    def run(self, scores: Array, is_live: bool, true: Any = 1) -> Array:
        values: dict[Value | None, Any] = {self.steps.scores: scores}
        values[self.steps.mask] = (self.live == is_live) * true
        for op in self.steps.ops:
            x, *others = (values[v] if v in values else self._number(v) for v in op.inputs)
            places = self._places(self.axes.reduced_by(op))
            if op.kind in REDUCTIONS:  # of a mask, for one, which lacks some of the axes
                x = x * np.ones([n if i in places else 1 for i, n in enumerate(self.shape)])
            if op.kind in LAYOUTS:
                values[op.output] = x
            elif op.kind == "norm":
                values[op.output] = (abs(x) ** op.number).sum(places, keepdims=True) ** (
                    1 / op.number
                )
            elif op.kind in _NOT_IN_NUMPY:
                values[op.output] = _NOT_IN_NUMPY[op.kind](x, *[places][: op.kind in REDUCTIONS])
            elif op.kind in REDUCTIONS:
                values[op.output] = getattr(np, op.kind)(x, places, keepdims=True)
            else:
                values[op.output] = getattr(np, op.kind)(x, *others)
        return np.asarray(values[self.steps.attention], np.float64)

    def _number(self, value: Value) -> np.float64:
        if value.is_constant:
            return np.float64(value.number)
        if value.number != self.real_tokens:
            raise NotAttentionError("its normalisation depends on a size other than the tokens'")
        return np.float64(self.tokens)

    def expected(self, scores: Array, form: Normalisation) -> Array:
        x, live = scores, np.broadcast_to(self.live, self.shape)
        for step, over in NORM_STEPS[form.norm]:
            places = self.places[over]
            if step == "unit":
                x = x / np.maximum(np.sqrt((x * x).sum(places, keepdims=True)), SHORTEST_LENGTH)
            elif step == "softmax":
                x = np.where(live, _NOT_IN_NUMPY[step](np.where(live, x, -np.inf), places), 0)
            else:
                x = np.where(live, x / (form.eps + x.sum(places, keepdims=True)), 0)
        return x * live.sum(self.places["tokens"], keepdims=True) if form.scale_by_tokens else x

    def error(self, scores: Array, form: Normalisation, true: Any = 1) -> float:
        got, want = self.run(scores, form.is_live, true), self.expected(scores, form)
        # A model with no eps divides zero by zero for a masked token.
        got = np.where(np.isnan(got) & ~self.live, 0, got)
        return float(np.nan_to_num(abs(got - want).max() / abs(want).max(), nan=np.inf))


def _candidates(steps: Steps, probe: _Probe) -> Iterator[Normalisation]:
    numbers = {each.number for op in steps.ops for each in op.inputs if each.is_constant}
    known = [number for number in numbers if number is not None]
    # Some spellings hold eps as its logarithm.
    small = {*known, *(math.exp(-abs(number)) for number in known)}
    epsilons = [0.0, *sorted(eps for eps in small if 0 < eps < 1)]
    for norm, parts in NORM_STEPS.items():
        if all(probe.places[over] for _, over in parts):
            own = epsilons if norm.endswith("_l1") else [1e-9]
            for options in itertools.product(own, (False, True), (True, False)):
                yield Normalisation(norm, *options)


def identify(steps: Steps, axes: Axes, tokens: list[Axis], slots: list[Axis]) -> Normalisation:
    probe = _Probe(steps, axes, tokens, slots)
    usual = [probe.scores(), probe.scores(scale=0.05), probe.scores(drop=6), probe.scores(drop=12)]
    with np.errstate(all="ignore"):
        fitting = [
            form
            for form in _candidates(steps, probe)
            if all(probe.error(scores, form) < _TOLERANCE for scores in usual)
        ]
        if not fitting:
            masked = " with a mask of tokens" if steps.mask is not None else ""
            raise NotAttentionError(f"its normalisation is none of the five{masked}")
        # Only a token far below the rest tells one small eps from another.
        far = [probe.scores(drop=drop) for drop in (20, 30, 60)]
        best = min(fitting, key=lambda form: sum(probe.error(scores, form) for scores in far))
        weights = np.random.default_rng(0).uniform(0.5, 2, probe.live.shape)
        is_flag = steps.mask is None or steps.mask.is_bool
        return best._replace(
            takes_any_mask=is_flag or probe.error(usual[0], best, weights) < _TOLERANCE
        )
