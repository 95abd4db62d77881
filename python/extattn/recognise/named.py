"""Arrays whose dimensions are known by their axes, in any host's array type."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .axes import Axis, Dims


class Host(Protocol):
    """Its arrays and its sizes also take the arithmetic operators."""

    def size(self, array: Any, dim: int) -> Any: ...
    def reshape(self, array: Any, shape: Sequence[Any]) -> Any: ...
    def permute(self, array: Any, order: Sequence[int]) -> Any: ...
    def expand(self, array: Any, shape: Sequence[Any]) -> Any: ...
    def einsum(self, *arrays_and_labels: Any) -> Any: ...


class Named(NamedTuple):
    array: Any  # with one dimension for each axis. With none, it may be a number
    axes: Sequence[Axis]


def flat(dims: Dims) -> list[Axis]:
    return [axis for dim in dims for axis in dim]


@dataclass
class Algebra:
    host: Host
    sizes: Mapping[Axis, Any]  # of the axes that may differ from the example's

    def shape(self, dims: Dims) -> list[Any]:
        return [math.prod(self.sizes.get(axis, axis.size) for axis in dim) for dim in dims]

    def regroup(self, array: Any, now: Dims, wanted: Dims) -> Any:
        """It is repeated along the axes that it lacks."""
        if now == wanted:
            return array
        have, want = flat(now), flat(wanted)
        order = [have.index(axis) for axis in want if axis in have]
        if order != sorted(order):
            array = self.host.reshape(array, self.shape([[axis] for axis in have]))
            array = self.host.permute(array, order)
        if len(have) < len(want):
            array = self.host.reshape(array, self.shape([[a] if a in have else [] for a in want]))
            array = self.host.expand(array, self.shape([[axis] for axis in want]))
        return self.host.reshape(array, self.shape(wanted))

    def name(self, array: Any, dims: Dims) -> Named:
        if isinstance(array, int | float):
            return Named(array, [])
        return Named(self.regroup(array, dims, [[axis] for axis in flat(dims)]), flat(dims))

    def arrange(self, named: Named, dims: Dims) -> Any:
        return self.regroup(named.array, [[axis] for axis in named.axes], dims)

    def combine(self, operation: Any, a: Named, b: Named) -> Named:
        axes = [*a.axes, *(axis for axis in b.axes if axis not in a.axes)]
        arrays = (
            self.arrange(each, [[axis] if axis in each.axes else [] for axis in axes])
            if each.axes
            else each.array
            for each in (a, b)
        )
        return Named(operation(*arrays), axes)

    def contract(self, a: Named, b: Named, summed: Sequence[Axis]) -> Named:
        axes = [*a.axes, *(axis for axis in b.axes if axis not in a.axes)]
        kept = [axis for axis in axes if axis not in summed]
        first, second, result = ([axes.index(x) for x in each] for each in (a.axes, b.axes, kept))
        a, b = (
            each if each.axes else Named(self.host.reshape(each.array, []), []) for each in (a, b)
        )
        return Named(self.host.einsum(a.array, first, b.array, second, result), kept)
