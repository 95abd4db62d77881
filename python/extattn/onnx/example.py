"""Each value's shape on an example, and its numbers if no input's values reach it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from .running import Feed, ModelError, session_with_outputs

SHAPE_READERS = ("Shape", "Size")


@dataclass
class Example:
    shapes: dict[ir.Value, tuple[int, ...]]
    flags: set[ir.Value]  # those of type bool
    known: dict[ir.Value, NDArray[Any]]  # made from weights and sizes alone
    constants: set[ir.Value]  # those that are the same for every size of input

    def array(self, value: ir.Value) -> NDArray[Any]:
        return self.known[value] if value.const_value is None else value.const_value.numpy()


def reads(node: ir.Node) -> Iterator[ir.Value]:
    """Its inputs, and those of the graphs inside it."""
    yield from (each for each in node.inputs if each is not None)
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH:
            yield from attribute.as_graph().outputs
            for inner in attribute.as_graph():
                yield from reads(inner)


def _dependants(graph: ir.Graph, through_shapes: bool) -> set[ir.Value]:
    found = set(graph.inputs) - {each for each in graph.inputs if each.is_initializer()}
    for node in graph:
        is_reached = any(each in found for each in reads(node))
        if "Random" in node.op_type or (
            is_reached and (through_shapes or node.op_type not in SHAPE_READERS)
        ):
            found.update(node.outputs)
    return found


def run_example(model: ir.Model, feeds: Sequence[Feed]) -> Example:
    """The first feed is the example. The second, of other sizes, shows what depends on sizes."""
    graph = model.graph
    values = [each for node in graph for each in node.outputs if each.name]
    from_data, from_sizes = (_dependants(graph, each) for each in (False, True))
    names = [str(each.name) for each in values]
    weights = list(graph.initializers.values())
    example = Example({}, set(), {}, set(weights))

    def note(value: ir.Value, array: Any) -> None:
        if isinstance(array, np.ndarray):
            example.shapes[value] = array.shape
            example.flags.update([value] * (array.dtype == bool))

    for value in graph.inputs:
        note(value, feeds[0].get(str(value.name)))
    for value in weights:
        assert value.const_value is not None
        example.shapes[value] = tuple(value.const_value.shape.numpy())
    with session_with_outputs(model, values) as session:
        for value, array in zip(values, session(feeds[0], names), strict=True):
            note(value, array)
            if value not in from_data and value in example.shapes:
                example.known[value] = array
        example.constants |= example.known.keys() - from_sizes
        sized = [each for each in example.known if each in from_sizes]
        with contextlib.suppress(ModelError):  # it may take only some sizes
            others = session(feeds[1], [str(each.name) for each in sized]) if sized else []
            pairs = zip(sized, others, strict=True)
            example.constants |= {
                v for v, other in pairs if np.array_equal(example.known[v], other)
            }
    return example
