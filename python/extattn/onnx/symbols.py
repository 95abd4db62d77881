"""Arithmetic that adds nodes to a graph, or on constants is simply done."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir


@dataclass(eq=False)
class Symbol:
    """A tensor of the graph. A size is one of shape [1]."""

    writer: "Writer"
    value: ir.Value
    is_size: bool = False

    __array_ufunc__ = None  # so that a NumPy array leaves its operators to these

    def _with(self, op_type: str, *operands: Any) -> "Symbol":
        dtype = np.int64 if self.is_size else np.float32
        inputs = (
            each if isinstance(each, Symbol) else np.asarray(each, dtype) for each in operands
        )
        return Symbol(self.writer, self.writer.op(op_type, *inputs).value, self.is_size)

    def __add__(self, other: Any) -> "Symbol":
        return self._with("Add", self, other)

    def __mul__(self, other: Any) -> "Symbol":
        return self if isinstance(other, int) and other == 1 else self._with("Mul", self, other)

    def __truediv__(self, other: Any) -> "Symbol":
        return self if isinstance(other, int) and other == 1 else self._with("Div", self, other)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self._with("Div", other, self)

    __radd__, __rmul__, __floordiv__ = __add__, __mul__, __truediv__


def _are_constant(*given: Any) -> bool:
    return not any(isinstance(each, Symbol) for each in given)


class Writer:
    """Appends to a graph. A function's has no initialisers, so there constants are nodes."""

    def __init__(self, graph: ir.Graph, is_function: bool = False) -> None:
        self.graph, self.is_function = graph, is_function
        taken = {each.name for node in graph.all_nodes() for each in node.outputs}
        taken |= {node.name for node in graph.all_nodes()}
        taken |= {each.name for each in graph.inputs} | graph.initializers.keys()
        self._names = (name for i in itertools.count() if (name := f"extattn_{i}") not in taken)

    def value(self, given: Any) -> ir.Value:
        if isinstance(given, Symbol):
            return given.value
        tensor = ir.tensor(np.array(given, order="C"), name=next(self._names))
        if self.is_function:
            return self.op("Constant", value=tensor).value
        value = ir.val(tensor.name, tensor.dtype, np.shape(given), const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def op(
        self, op_type: str, *inputs: Any, domain: str = "", overload: str = "", **options: Any
    ) -> Symbol:
        values = [self.value(each) for each in inputs]
        node = ir.node(
            op_type, values, options, domain=domain, overload=overload, name=next(self._names)
        )
        node.outputs[0].name = next(self._names)
        self.graph.append(node)
        return Symbol(self, node.outputs[0])

    def sizes(self, shape: Sequence[Any]) -> Any:
        if _are_constant(*shape):
            return np.array(shape, np.int64)
        parts = (each if isinstance(each, Symbol) else np.array([each], np.int64) for each in shape)
        return self.op("Concat", *parts, axis=0)

    def size(self, array: Any, dim: int) -> Any:
        shape = array.value.shape if isinstance(array, Symbol) else array.shape
        if shape is not None and isinstance(shape[dim], int):
            return shape[dim]
        found = self.op("Gather", self.op("Shape", array), np.array([dim], np.int64))
        return Symbol(self, found.value, is_size=True)

    def reshape(self, array: Any, shape: Sequence[Any]) -> Any:
        if _are_constant(array, *shape):
            return np.reshape(array, shape)
        return self.op("Reshape", narrowed(array), self.sizes(shape), allowzero=1)

    def permute(self, array: Any, order: Sequence[int]) -> Any:
        return (
            array.transpose(order)
            if _are_constant(array)
            else self.op("Transpose", array, perm=order)
        )

    def expand(self, array: Any, shape: Sequence[Any]) -> Any:
        if _are_constant(array, *shape):
            return np.broadcast_to(array, shape)
        return self.op("Expand", narrowed(array), self.sizes(shape))

    @staticmethod
    def einsum(*arrays_and_labels: Any) -> Any:
        """Only constants are folded."""
        return np.einsum(*arrays_and_labels, optimize=True)


def narrowed(array: Any) -> Any:
    """Constants are folded in float64."""
    return (
        array.astype(np.float32)
        if isinstance(array, np.ndarray) and array.dtype == float
        else array
    )
