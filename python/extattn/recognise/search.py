"""Finds two products with a normalisation between them, and says what each axis is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .axes import Axes, Axis, NotAttentionError
from .graph import ELEMENTWISE, LAYOUTS, REDUCTIONS, Graph, Op, Value
from .normalisation import Normalisation, Steps, identify

_BETWEEN = LAYOUTS | ELEMENTWISE | REDUCTIONS


class Step(NamedTuple):
    """An operation that is affine in one of its inputs: the one that carries the tokens."""

    op: Op
    stream: Value

    @property
    def operands(self) -> list[Value]:
        return [each for each in self.op.inputs if each is not self.stream]

    @staticmethod
    def of(op: Op, stream: Value) -> "Step | None":
        is_symmetric = op.kind in ("add", "multiply", "product")
        is_affine = op.kind in LAYOUTS | {"subtract", "divide", "batch_norm"}
        fits = is_symmetric or (is_affine and op.inputs[0] is stream)
        repeats = op.kind != "product" and math.prod(op.output.shape) != math.prod(stream.shape)
        return (
            Step(op, stream) if fits and not repeats and [*op.inputs].count(stream) == 1 else None
        )


@dataclass
class Match:
    axes: Axes
    ops: list[Op]  # from the first product to the second
    keys: list[Step]  # the first product, and what scales or shifts the scores
    values: list[Step]  # what scales the attention, and the second product
    normalisation: Normalisation
    mask: Value | None
    dropout: float
    tokens: list[Axis]  # empty if the normalisation does not tell them from the samples
    slots: list[Axis]
    full_heads: list[Axis]


class NearMiss(NamedTuple):
    ops: Sequence[Op]
    reason: str


def origin(value: Value, axes: Axes) -> Value:
    """The first form of an operand that the host can name: before it was turned or repeated."""
    named = value
    while value.op is not None and value.op.kind in LAYOUTS:
        axes.follow(value.op)
        value = value.op.inputs[0]
        named = value if value.handle is not None or named.handle is None else named
    return named


def is_weight(value: Value) -> bool:
    while value.op is not None and value.op.kind in LAYOUTS:
        value = value.op.inputs[0]
    return value.is_constant


def _first_product(value: Value) -> Op | None:
    while (op := value.op) is not None and op.kind in _BETWEEN | {"batch_norm"}:
        value = max(op.inputs, key=lambda each: (math.prod(each.shape), not each.is_bool))
    return op if op is not None and op.kind == "product" else None


def _ops_after(first: Op, order: dict[Op, int]) -> tuple[list[Op], set[Op]]:
    """What depends on the scores, up to the operations that end the search."""
    between: set[Op] = set()
    ends: set[Op] = set()
    waiting = list(first.output.users)
    while waiting:
        op = waiting.pop()
        if op.kind not in _BETWEEN | {"batch_norm"}:
            ends.add(op)
        elif op not in between:
            between.add(op)
            waiting += op.output.users
    return sorted(between, key=order.__getitem__), ends


def _mask_ops(value: Value, ops: list[Op]) -> set[Value]:
    """Adds the operations that make an operand of the normalisation, and gives what they read."""
    op = value.op
    if value.number is not None:
        return set()
    if op is None or op.kind not in _BETWEEN - {"dropout"}:
        return {value}
    leaves = set().union(*(_mask_ops(each, ops) for each in op.inputs))
    ops += [] if op in ops else [op]
    return leaves


def only_user(value: Value) -> Op | None:
    return value.users[0] if len(value.users) == 1 else None


def _is_same_for_all_tokens(step: Step, axes: Axes, tokens: Sequence[Axis]) -> bool:
    """And for all samples: what comes from the input must be a single number."""
    operands = [origin(each, axes) for each in step.operands]
    return not any(
        each.is_bool or ({*axes.of(each)} & {*tokens} if each.is_constant else axes.of(each))
        for each in operands
    )


def _peel_keys(keys: list[Step], between: list[Op], axes: Axes, tokens: list[Axis]) -> None:
    while (op := only_user(keys[-1].op.output)) in between and op is not None:
        step = Step.of(op, keys[-1].op.output)
        if step is None or not _is_same_for_all_tokens(step, axes, tokens):
            return
        keys.append(step)
        between.remove(op)


def _peel_values(values: list[Step], between: list[Op], axes: Axes, tokens: list[Axis]) -> float:
    """Gives the probability of dropout."""
    dropout, inside = 0.0, {op.output for op in between}
    while (op := values[0].stream.op) in between and op is not None and only_user(op.output):
        streams = [each for each in op.inputs if each in inside]
        step = Step.of(op, streams[0]) if len(streams) == 1 else None
        if op.kind == "dropout" and not dropout:
            dropout, step = op.number, Step(op, op.inputs[0])
        elif op.kind not in LAYOUTS | {"multiply", "divide"}:
            break
        if step is None or not _is_same_for_all_tokens(step, axes, tokens):
            break
        values.insert(0, step)
        between.remove(op)
    return dropout


def _match(first: Op, between: list[Op], second: Op) -> Match:
    ops = [first, *between, second]
    inside = {op.output for op in ops}
    if all(each in inside for each in second.inputs):
        raise NotAttentionError("both sides of its second product come from the scores")
    axes = Axes()
    for op in ops:
        axes.follow(op)
    for each in (each for op in ops for each in op.inputs if each not in inside):
        if is_weight(each):
            origin(each, axes)
    attention, mv = sorted(second.inputs, key=lambda each: each not in inside)
    x, mk = sorted(first.inputs, key=lambda each: {*axes.reduced_by(second)} <= {*axes.of(each)})
    memories = origin(mk, axes), origin(mv, axes)
    read = axes.reduced_by(second)
    if not read or not {*read} <= {*axes.of(mk)} or {*read} & {*axes.of(x)}:
        raise NotAttentionError("its second product does not sum over the slots of the first")
    in_memories = {axis for each in memories for axis in axes.of(each)}
    normalised = {axis for op in between for axis in axes.reduced_by(op)}
    carried = [axis for axis in axes.of(x) if axis in axes.of(first.output)]
    if {*axes.of(first.output)} != {*carried, *read}:
        raise NotAttentionError("its heads all read every channel, but their outputs stay apart")
    tokens = [axis for axis in carried if axis in normalised]
    if in_memories & {*tokens}:
        raise NotAttentionError("it normalises across samples or heads with different memories")

    keys, values = [Step(first, x)], [Step(second, attention)]
    unshared = [axis for axis in carried if axis not in in_memories]
    _peel_keys(keys, between, axes, tokens or unshared)
    dropout = _peel_values(values, between, axes, tokens or unshared)
    if any(op.kind in ("dropout", "batch_norm") for op in between):
        raise NotAttentionError("dropout or a BatchNorm lies inside its normalisation")

    prepared: list[Op] = []
    operands = [each for op in between for each in op.inputs if each not in inside]
    masks = set().union(*(_mask_ops(each, prepared) for each in operands))
    for op in prepared:
        axes.follow(op)
    if len(masks) > 1 or any(m.handle is None or not {*axes.of(m)} <= {*carried} for m in masks):
        raise NotAttentionError("its normalisation reads more than one mask of the tokens")
    mask = next(iter(masks), None)
    slots = [axis for axis in read if axis in normalised] or read
    steps = Steps(prepared + between, keys[-1].op.output, values[0].stream, mask)
    normalisation = identify(steps, axes, tokens, slots)
    full_heads = [axis for axis in read if axis not in slots]
    return Match(axes, ops, keys, values, normalisation, mask, dropout, tokens, slots, full_heads)


def find(graph: Graph) -> list[Match | NearMiss]:
    """In the graph's order. A softmax that does not lie between two products is neither."""
    order = {op: place for place, op in enumerate(graph.ops)}
    anchors = [op for op in graph.ops if op.kind in ("softmax", "log_softmax", "exp")]
    found: list[Match | NearMiss] = []
    for first in dict.fromkeys(_first_product(op.inputs[0]) for op in anchors):
        if first is None:
            continue
        between, ends = _ops_after(first, order)
        products = sorted((op for op in ends if op.kind == "product"), key=order.__getitem__)
        if not products:
            continue
        try:
            if len(ends) > 1:
                raise NotAttentionError(
                    "its scores or its attention are used for something else too"
                )
            found.append(_match(first, between, products[0]))
        except NotAttentionError as miss:
            found.append(NearMiss([first, *products], str(miss)))
    return found
