"""Chooses how much of a match's surroundings one operator takes over, and makes its arguments."""

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._form import Form
from .axes import Axes, Axis, Dims, NotAttentionError, leaves
from .folding import Affine, Folder
from .graph import LAYOUTS, Op, Value
from .named import Algebra, Host, flat
from .search import Match, Step, is_weight, only_user, origin

# Reading and writing an element takes about as long as this many multiply-adds.
_PASS_COST = 16


def _count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _usable(step: Step | None, axes: Axes) -> bool:
    if step is None or not all(map(is_weight, step.operands)):
        return False
    try:
        axes.follow(step.op)
        origins = [origin(each, axes) for each in step.operands]
    except NotAttentionError:
        return False
    return all(each.handle is not None or each.number is not None for each in origins)


def _steps_before(value: Value, axes: Axes) -> Iterator[Step]:
    while value.op is not None and value.op.inputs and only_user(value):
        step = Step.of(value.op, min(value.op.inputs, key=is_weight))
        if step is None or not _usable(step, axes):
            return
        yield step
        value = step.stream


def _steps_after(value: Value, axes: Axes) -> Iterator[Step]:
    while (op := only_user(value)) and (step := Step.of(op, value)) and _usable(step, axes):
        yield step
        value = op.output


@dataclass
class Plan:
    """sink = one operator(source). The steps run outwards from the match."""

    match: Match
    before: Sequence[Step]
    after: Sequence[Step]

    def __post_init__(self) -> None:
        match, axes = self.match, self.match.axes
        self.source = (self.before or match.keys[:1])[-1].stream
        self.sink = (self.after or match.values)[-1].op.output
        if self.source.handle is None or self.sink.handle is None:
            raise NotAttentionError("its products lie inside larger operations")
        self.source_dims, self.sink_dims = axes.dims(self.source), axes.dims(self.sink)
        self._assign_roles()
        self._read_operands()

    def _assign_roles(self) -> None:
        match, axes = self.match, self.match.axes
        steps = [*self.before, *match.keys, *match.values, *self.after]
        self.operands = {each: origin(each, axes) for step in steps for each in step.operands}
        # N times the attention, or times Mv, is an option of the operator.
        self.skipped: set[Value] = set()
        if match.mask is None and not match.normalisation.scale_by_tokens:
            self._find_gain(self.operands[match.values[-1].operands[0]])
        source, sink, scores = flat(self.source_dims), flat(self.sink_dims), self._scores()
        self.slots = leaves(match.slots)
        self.channels = [axis for axis in source if axis not in scores]
        self.outputs = [axis for axis in sink if axis not in scores]
        carried = [axis for axis in source if axis in scores]
        self.full_heads = [a for a in scores if a not in carried and a not in self.slots]
        if {*sink} - {*self.outputs} != {*carried}:
            raise NotAttentionError("only one side of it joins the heads")

        learnt, given = (
            {
                a
                for each in self.operands.values()
                if each.is_constant == kind
                for a in axes.of(each)
            }
            for kind in (True, False)
        )
        tokens = leaves(match.tokens)
        beside_channels = {a for dim in self.source_dims if {*dim} & {*self.channels} for a in dim}
        heads = (learnt | beside_channels - {*tokens}) - given
        self.heads = [axis for axis in carried if axis in heads]
        others = [axis for axis in carried if axis not in heads]
        if not tokens:  # any axis will do, if the memories are the same along it
            tokens = [axis for axis in others if axis not in given]
            tokens = tokens[1:] if len(tokens) > 1 and not given & {*others} else tokens
        self.tokens = [axis for axis in others if axis in tokens]
        self.batch = [axis for axis in others if axis not in tokens]
        self.is_per_sample = bool(given & {*self.batch})
        self.is_split = bool(learnt & {*self.heads})
        if len(self.tokens) < len(tokens) or given & {*self.tokens}:
            raise NotAttentionError("a layer beside it mixes the tokens")
        if self.heads and (self.full_heads or _count(self.channels) != _count(self.outputs)):
            raise NotAttentionError("its heads change their width")
        if match.mask is not None and not {*axes.of(match.mask)} <= {*others}:
            raise NotAttentionError("its mask differs between heads")

    def _scores(self) -> list[Axis]:
        return self.match.axes.of(self.match.keys[0].op.output)

    def _read_operands(self) -> None:
        match, axes = self.match, self.match.axes
        memories = [self.operands[step.operands[0]] for step in (match.keys[0], match.values[-1])]
        if match.normalisation.norm == "slot_softmax" and not any(m.is_constant for m in memories):
            has_heads = len(self.batch) > 1 or self.heads or self.full_heads
            if has_heads or _count(self.slots) == _count(self.tokens):
                raise NotAttentionError("it is self-attention or cross-attention between tokens")
        needed = {each for key, each in self.operands.items() if key not in self.skipped}
        self.arrays = [
            each
            for each in dict.fromkeys(self.operands.values())
            if each in needed and not (each.is_constant and each.number is not None)
        ]
        if any(each.handle is None for each in self.arrays):
            raise NotAttentionError("one of its weights lies inside a larger operation")

        self.recipes: dict[Axis, tuple[Value, int, list[Axis]]] = {}
        varying = {*self.batch, *self.tokens, *(() if memories[0].is_constant else self.slots)}
        for value in (self.source, memories[0]):
            for place, dim in enumerate(axes.dims(value)):
                unknown = [axis for axis in dim if axis in varying and axis not in self.recipes]
                if len(unknown) == 1:
                    self.recipes[unknown[0]] = value, place, [a for a in dim if a != unknown[0]]
        if varying - self.recipes.keys():
            raise NotAttentionError("its samples and its tokens share one dimension")

    def _find_gain(self, mv: Value) -> None:
        def is_gain(value: Value) -> bool:
            return not value.is_constant and value.number == _count(self.match.tokens)

        for step in self.match.values[:-1]:
            if step.op.kind == "multiply" and is_gain(step.operands[0]):
                self.skipped.add(step.operands[0])
                return
        if mv.op is not None and mv.op.kind == "multiply" and any(map(is_gain, mv.op.inputs)):
            plain, gain = sorted(mv.op.inputs, key=is_gain)
            self.match.axes.follow(mv.op)
            self.operands[self.match.values[-1].operands[0]] = origin(plain, self.match.axes)
            self.skipped.add(gain)

    @cached_property
    def form(self) -> Form:
        norm, eps, scale_by_tokens, *_ = self.match.normalisation
        mode = "full" if not self.heads else "split" if self.is_split else "shared"
        scaled = scale_by_tokens or bool(self.skipped)
        return Form(norm, _count(self.heads or self.full_heads), mode, eps, scale_by_tokens=scaled)

    @cached_property
    def channels_first(self) -> bool:
        order = flat(self.source_dims)
        return bool(self.tokens) and order == self.batch + self.heads + self.channels + self.tokens

    @property
    def sized_by(self) -> list[Value]:
        """The values whose shapes give all the others'. The source is first."""
        return list(dict.fromkeys([self.source, *(value for value, *_ in self.recipes.values())]))

    @property
    def ops(self) -> list[Op]:
        return [s.op for s in reversed(self.before)] + self.match.ops + [s.op for s in self.after]

    @property
    def folded_layers(self) -> int:
        return sum(
            step.op.kind in ("product", "batch_norm") for step in (*self.before, *self.after)
        )

    def multiply_adds(self) -> int:
        return _count(self._scores()) * (_count(self.channels) + _count(self.outputs))

    def __str__(self) -> str:
        form = self.form
        heads = f", {form.heads} {form.head_mode} heads" if form.heads > 1 else ""
        parts = [f"{form.norm}{heads}, {_count(self.slots)} slots"]
        parts += ["a mask"] * (self.match.mask is not None)
        parts += ["memories for each sample"] * self.is_per_sample
        parts += [f"{self.folded_layers} layers folded in"] * bool(self.folded_layers)
        return ", ".join(parts).replace(" 1 layers", " 1 layer")

    def algebra(self, host: Host, given: Mapping[Value, Any]) -> Algebra:
        """`given` holds the source and the arrays, which tell this call's sizes."""
        sizes: dict[Axis, Any] = {}
        algebra = Algebra(host, sizes)
        for axis, (value, dim, others) in self.recipes.items():
            sizes[axis] = host.size(given[value], dim) // algebra.shape([others])[0]
        return algebra

    def _stream_dims(self, features: list[Axis]) -> Dims:
        dims = [self.tokens, self.heads + features]
        return [self.batch, *(reversed(dims) if self.channels_first else dims)]

    def x(self, algebra: Algebra, source: Any) -> Any:
        return algebra.regroup(source, self.source_dims, self._stream_dims(self.channels))

    def mask(self, algebra: Algebra, truth: Any) -> Any:
        assert self.match.mask is not None
        dims = self.match.axes.dims(self.match.mask)
        return algebra.regroup(truth, dims, [self.batch, self.tokens])

    def result(self, algebra: Algebra, y: Any) -> Any:
        return algebra.regroup(y, self._stream_dims(self.outputs), self.sink_dims)

    @property
    def bias_dims(self) -> tuple[Dims, Dims]:
        own = [self.heads] * self.is_split
        return [*own, self.full_heads + self.slots], [*own, self.outputs]

    def weights(self, algebra: Algebra, given: Mapping[Value, Any]) -> list[Any]:
        """mk, mv, their biases, and what to add to y. Under a mask that is Mv's bias, which the
        model gives to masked tokens too. The last three may be None."""
        axes = self.match.axes
        named = {
            key: algebra.name(given.get(each, each.number), axes.dims(each))
            for key, each in self.operands.items()
            if key not in self.skipped
        }
        folder = Folder(algebra, axes, named, self.full_heads + self.heads + self.slots)
        keys = folder.keys(self.match.keys, self.before)
        values = folder.values(self.match.values, self.after)
        samples = [self.batch] * self.is_per_sample
        own, slots = [self.heads] * self.is_split, self.full_heads + self.slots
        is_masked = self.match.mask is not None
        whole = [[], *self._stream_dims(self.outputs)[1:]]
        whole[2 if self.channels_first else 1] = []

        def bias(memory: Affine, dims: Dims) -> Any:
            return None if memory.bias is None else algebra.arrange(memory.bias, dims)

        return [
            algebra.arrange(keys.weight, [*samples, *own, slots, self.channels]),
            algebra.arrange(values.weight, [*samples, *own, self.outputs, slots]),
            bias(keys, self.bias_dims[0]),
            None if is_masked else bias(values, self.bias_dims[1]),
            bias(values, whole) if is_masked else None,
        ]


def _work(step: Step, axes: Axes) -> float:
    elements = math.prod(step.op.output.shape)
    if step.op.kind == "product":
        return elements * (_count(axes.reduced_by(step.op)) + _PASS_COST)
    # Even a view is best taken in, in case the host would copy.
    return 1 if step.op.kind in LAYOUTS else elements * _PASS_COST


def plan_for(match: Match, folds: bool, taken: set[Op]) -> Plan:
    """The plan with the least work, which adds its operations to those that others have taken."""

    def free(steps: Iterator[Step], kinds: frozenset[str]) -> list[Step]:
        return list(
            itertools.takewhile(
                lambda step: step.op not in taken and (folds or step.op.kind in kinds), steps
            )
        )

    axes = match.axes
    before = free(_steps_before(match.keys[0].stream, axes), LAYOUTS)
    after = free(_steps_after(match.values[-1].op.output, axes), LAYOUTS | {"add"})
    # Views that lead straight into another layer are that layer's to take.
    ends_at_a_layer = bool(after) and only_user(after[-1].op.output) in taken
    theirs = list(itertools.takewhile(lambda step: step.op.kind in LAYOUTS, reversed(after)))
    work = {step.op: _work(step, axes) for step in before + after}
    work |= {step.op: -1 for step in theirs if ends_at_a_layer}
    plans: list[tuple[float, Plan]] = []
    reasons: list[NotAttentionError] = []
    for first, last in itertools.product(range(len(before) + 1), range(len(after) + 1)):
        try:
            plan = Plan(match, before[:first], after[:last])
        except NotAttentionError as reason:
            reasons.append(reason)
            continue
        if plan.folded_layers == 0 or all(each.is_constant for each in plan.arrays):
            left = sum(work[step.op] for step in before[first:] + after[last:])
            plans.append((plan.multiply_adds() + left, plan))
    if not plans:
        raise max(reasons, key=lambda reason: "larger operations" not in str(reason))
    best = min(plans, key=operator.itemgetter(0))[1]
    taken.update(best.ops)
    return best
