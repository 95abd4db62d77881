"""Turns an ONNX graph into one for the recogniser."""

import math
from collections.abc import Sequence

import onnx_ir as ir

from ..recognise.graph import Graph, Value, literal
from .example import SHAPE_READERS, Example, reads

_KINDS = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), "reshape"),
    **{
        name: name.lower()
        for name in ("Expand", "Sqrt", "Reciprocal", "Exp", "Log", "Abs", "Sigmoid")
    },
    "Identity": "same",
    "Neg": "negative",
    "Not": "logical_not",
}
_OF_ALL_INPUTS = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "power",
}
_OF_ALL_INPUTS |= {"Max": "maximum", "Min": "minimum", "And": "logical_and", "Where": "where"}
_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "max", "ReduceL1": "norm"}
_REDUCTIONS |= {"ReduceL2": "norm", "ReduceLogSumExp": "logsumexp"}
_SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}


def _labels(equation: str, ranks: Sequence[int]) -> list[list[object]] | None:
    """None unless it is a product that has no sum or diagonal within one operand."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    labels: list[list[object]] = []
    for term, rank in zip([*inputs.split(","), output], ranks, strict=True):
        before, _, after = term.partition("...")
        labels.append([*before, *range(len(before + after) - rank, 0), *after])
    a, b, result = map(set, labels)
    is_plain = all(len(each) == len(set(each)) for each in labels) and (a ^ b) <= result
    return labels if arrow and is_plain else None


class _Reader:
    def __init__(self, example: Example) -> None:
        self.example, self.graph = example, Graph()
        self.values: dict[ir.Value, Value] = {}

    def is_leaf(self, value: ir.Value) -> bool:
        known = self.example.known.get(value)
        return value in self.example.constants or (known is not None and known.size == 1)

    def value_of(self, given: ir.Value) -> Value:
        if given not in self.values:
            example = self.example
            value = Value(example.shapes.get(given, ()), given, given in example.constants)
            if self.is_leaf(given) and math.prod(value.shape) == 1:
                number = example.array(given)
                value.number = None if number.dtype.kind in "OSU" else float(number.item())
            value.is_bool = given in example.flags
            self.values[given] = value
        return self.values[given]

    def read(self, node: ir.Node) -> None:
        outputs = [each for each in node.outputs if each.name]
        if node.op_type in SHAPE_READERS or all(map(self.is_leaf, outputs)):
            return
        self.graph.handle, shapes = node, self.example.shapes
        is_plain = not node.domain and all(each in shapes for each in (*reads(node), *outputs))
        is_plain = is_plain and not any(
            each.uses() or each.is_graph_output() for each in outputs[1:]
        )
        known = self._translate(node, shapes[outputs[0]]) if is_plain else None
        if known is None:
            other = self.graph.add("other", map(self.value_of, reads(node)), ())
            other.is_constant = False
            return
        known.handle, known.is_bool = outputs[0], outputs[0] in self.example.flags
        self.values[outputs[0]] = known

    def _translate(self, node: ir.Node, shape: tuple[int, ...]) -> Value | None:
        graph, name, options = self.graph, node.op_type, node.attributes
        if not node.inputs or node.inputs[0] is None:
            return None
        given = [None if each is None else self.value_of(each) for each in node.inputs]
        x, *others = inputs = [each for each in given if each is not None]
        if name in _KINDS or (
            name == "Dropout" and (len(given) < 3 or not given[2] or given[2].number == 0)
        ):
            return graph.add(_KINDS.get(name, "same"), [x], shape)
        if name in _OF_ALL_INPUTS and len(inputs) == (3 if name == "Where" else 2):
            return graph.add(_OF_ALL_INPUTS[name], inputs, shape)
        if name in ("Cast", "CastLike"):
            if node.outputs[0] in self.example.flags:
                return graph.add("truth", [x], shape)
            to = ir.DataType(options.get_int("to", ir.DataType.FLOAT))
            return graph.add("same", [x], shape) if to.is_floating_point() or x.is_bool else None
        if name == "Transpose":
            return graph.permute(x, options.get_ints("perm", list(reversed(range(len(shape))))))
        if name == "Tile" and all(a in (1, b) for a, b in zip(x.shape, shape, strict=True)):
            return graph.add("expand", [x], shape)
        if name == "Clip" and len(inputs) == 2 and given[1] is not None:
            return graph.add("maximum", inputs, shape)
        if name == "Equal" and others[0].is_constant and others[0].number == 0:
            return graph.add("logical_not", [x], shape)
        return self._reduction(node, x, shape) or self._layer(node, inputs, shape)

    def _reduction(self, node: ir.Node, x: Value, shape: tuple[int, ...]) -> Value | None:
        graph, name, options = self.graph, node.op_type, node.attributes
        if name in _SOFTMAXES:
            return graph.reduce(_SOFTMAXES[name], x, [options.get_int("axis", -1)], shape)
        if name == "LpNormalization":
            dim = options.get_int("axis", -1) % len(shape)
            kept = [1 if each == dim else size for each, size in enumerate(shape)]
            length = graph.reduce("norm", x, [dim], kept, options.get_int("p", 2))
            return graph.add("divide", [x, length], shape)
        if name not in _REDUCTIONS or options.get_int("noop_with_empty_axes"):
            return None
        dims = options.get_ints("axes", [])
        if len(node.inputs) > 1 and (axes := node.inputs[1]) is not None:
            if axes not in self.example.constants:
                return None
            dims = self.example.array(axes).reshape(-1).tolist()
        return graph.reduce(_REDUCTIONS[name], x, dims, shape, 1 if name == "ReduceL1" else 2)

    def _layer(self, node: ir.Node, inputs: list[Value], shape: tuple[int, ...]) -> Value | None:
        graph, name, options = self.graph, node.op_type, node.attributes
        if name == "MatMul" and min(len(each.shape) for each in inputs) >= 2:
            return graph.matmul(*inputs)
        if name == "Einsum" and len(inputs) == 2:
            ranks = [*(len(each.shape) for each in inputs), len(shape)]
            labels = _labels(options.get_string("equation", ""), ranks)
            return None if labels is None else graph.einsum(inputs[0], inputs[1], labels)
        if name == "Gemm" and options.get_float("beta", 1.0) == 1:
            a, b = (
                ("ki" if options.get_int("transA", 0) else "ik"),
                ("jk" if options.get_int("transB", 0) else "kj"),
            )
            y = graph.einsum(inputs[0], inputs[1], (a, b, "ij"))
            if (alpha := options.get_float("alpha", 1.0)) != 1:
                y = graph.add("multiply", [y, literal(alpha)], shape)
            return graph.add("add", [y, inputs[2]], shape) if len(inputs) > 2 else y
        if (
            name == "Conv"
            and {*inputs[1].shape[2:]} == {1}
            and not any(options.get_ints("pads", []))
        ):
            strides = options.get_ints("strides", [1] * (len(shape) - 2))
            bias = inputs[2] if len(inputs) > 2 else None
            return graph.pointwise_convolution(
                inputs[0], inputs[1], bias, options.get_int("group", 1), strides
            )
        if name == "BatchNormalization" and not options.get_int("training_mode", 0):
            x, scale, shift, mean, variance = inputs
            eps = options.get_float("epsilon", 1e-5)
            return graph.add("batch_norm", [x, mean, variance, scale, shift], shape, number=eps)
        return None


def read(graph: ir.Graph, example: Example) -> Graph:
    reader = _Reader(example)
    for node in graph:
        reader.read(node)
    reader.graph.add("other", map(reader.value_of, graph.outputs), ())
    return reader.graph
