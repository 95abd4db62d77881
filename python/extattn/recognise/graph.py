"""A model as a few kinds of operation, with the shapes that it has on one example."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# Elementwise kinds and reductions have NumPy's names where it has one. Reductions keep their axes.
LAYOUTS = frozenset({"same", "reshape", "permute", "expand"})
ELEMENTWISE = frozenset(
    {"add", "subtract", "multiply", "divide", "maximum", "minimum", "power", "where", "dropout"}
    | {"sqrt", "rsqrt", "reciprocal", "exp", "log", "abs", "negative", "sigmoid"}
    | {"truth", "logical_not", "logical_and"}
)
REDUCTIONS = frozenset({"sum", "mean", "max", "norm", "logsumexp", "softmax", "log_softmax"})
# The rest are "product", "batch_norm", and "other" for whatever else a model does.


@dataclass(eq=False)
class Value:
    shape: tuple[int, ...]
    handle: Any = None  # the host's name for it, unless it lies inside one of the host's operations
    is_constant: bool = False  # it depends on the weights alone
    number: float | None = None  # if it is one that no training changes: a literal, or a size
    is_bool: bool = False
    op: "Op | None" = field(default=None, repr=False)
    users: list["Op"] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Op:
    kind: str
    inputs: Sequence[Value]
    output: Value
    handle: Any  # the host's operation that it is part of
    dims: Sequence[int] = ()  # a permutation, or what is reduced
    number: float = 0.0  # a norm's order, BatchNorm's eps, or dropout's probability
    labels: Sequence[Sequence[object]] = ()  # of a product's inputs and output, as in an einsum


class Subsampled(NamedTuple):
    """The handle of what a strided convolution reads of its input."""

    handle: Any
    strides: Sequence[int]


def literal(number: float) -> Value:
    return Value((), is_constant=True, number=number)


class Graph:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.handle: Any = None  # of the host's operation that is being added

    def add(self, kind: str, inputs: Iterable[Value], shape: Sequence[int], **more: Any) -> Value:
        given = list(inputs)
        output = Value(tuple(shape), is_constant=all(each.is_constant for each in given))
        output.op = Op(kind, given, output, self.handle, **more)
        if kind in LAYOUTS:
            output.number = given[0].number
        for each in given:
            each.users.append(output.op)
        self.ops.append(output.op)
        return output

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return self.add("permute", [x], [x.shape[dim] for dim in order], dims=order)

    def reduce(
        self, kind: str, x: Value, dims: Iterable[int], shape: Sequence[int], number: float = 0.0
    ) -> Value:
        """No dims means all of them. `shape` may lack the reduced ones."""
        reduced = sorted({dim % max(len(x.shape), 1) for dim in dims} or range(len(x.shape)))
        kept = [1 if dim in reduced else size for dim, size in enumerate(x.shape)]
        if kind.endswith("softmax"):
            return self.add(kind, [x], x.shape, dims=reduced)
        return self.add("reshape", [self.add(kind, [x], kept, dims=reduced, number=number)], shape)

    def einsum(self, a: Value, b: Value, labels: Sequence[Sequence[object]]) -> Value:
        sizes: dict[object, int] = {}
        for label, size in zip([*labels[0], *labels[1]], a.shape + b.shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
        return self.add("product", [a, b], [sizes[label] for label in labels[2]], labels=labels)

    def matmul(self, a: Value, b: Value) -> Value:
        """Of matrices, or stacks of them."""
        stacks = [list(range(2 - len(each.shape), 0)) for each in (a, b)]
        longer = max(stacks, key=len)
        return self.einsum(a, b, ([*stacks[0], *"ik"], [*stacks[1], *"kj"], [*longer, *"ij"]))

    def pointwise_convolution(
        self, x: Value, weight: Value, bias: Value | None, groups: int, strides: Sequence[int]
    ) -> Value:
        batch, channels, *sides = x.shape
        if any(stride != 1 for stride in strides):
            sides = [-(-side // stride) for side, stride in zip(sides, strides, strict=True)]
            handle = x.handle and Subsampled(x.handle, strides)
            x = self.add("other", [x], [batch, channels, *sides])
            x.handle = handle
        outputs, places = weight.shape[0], list(range(len(sides)))
        y = self.einsum(
            self.add("reshape", [x], [batch, groups, channels // groups, *sides]),
            self.add("reshape", [weight], [groups, outputs // groups, channels // groups]),
            ([*"bgi", *places], "goi", [*"bgo", *places]),
        )
        y = self.add("reshape", [y], [batch, outputs, *sides])
        if bias is None:
            return y
        along = self.add("reshape", [bias], [outputs, *[1] * len(sides)])
        return self.add("add", [y, along], y.shape)
