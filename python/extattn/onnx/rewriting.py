"""Puts one node in the place of each layer that the recogniser finds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from ..recognise import NearMiss, Plan, Value, recognise
from ..recognise.graph import Subsampled
from ..recognise.named import Algebra
from .example import SHAPE_READERS, Example, run_example
from .formula import DOMAIN, OP_TYPE, Signature, function_for
from .reading import read
from .running import Feed
from .symbols import Symbol, Writer, narrowed

# The first with CastLike, and with Softmax along one axis.
_LEAST_OPSET = 15
_LEAST_IR_VERSION = 10  # for overloads of a function


class _Rewriter:
    def __init__(self, model: ir.Model, example: Example, precision: str | None) -> None:
        self.model, self.example, self.precision = model, example, precision
        self.writer = Writer(model.graph)
        self.moved: dict[ir.Value, ir.Value] = {}

    def _symbol(self, handle: Any) -> Symbol:
        if not isinstance(handle, Subsampled):
            return Symbol(self.writer, self.moved.get(handle, handle))
        count = len(handle.strides)
        bounds = ([0] * count, [2**63 - 1] * count, range(2, 2 + count), handle.strides)
        return self.writer.op(
            "Slice", self._symbol(handle.handle), *(np.array(each, np.int64) for each in bounds)
        )

    def _weight(self, value: Value) -> Any:
        if value.handle in self.example.constants:
            return self.example.array(value.handle).astype(np.float64)
        return self.writer.op("Cast", self._symbol(value.handle), to=ir.DataType.FLOAT)

    def _mask(self, plan: Plan, algebra: Algebra) -> list[Symbol]:
        if plan.match.mask is None:
            return []
        truth = self.writer.op("Cast", self._symbol(plan.match.mask.handle), to=ir.DataType.BOOL)
        is_live = plan.match.normalisation.is_live
        return [plan.mask(algebra, truth if is_live else self.writer.op("Not", truth))]

    def replace(self, plan: Plan) -> None:
        writer, source = self.writer, self._symbol(plan.source.handle)
        given = {each: self._weight(each) for each in plan.arrays} | {plan.source: source}
        algebra = plan.algebra(writer, given)
        mk, mv, key_bias, value_bias, addend = map(narrowed, plan.weights(algebra, given))
        # A function cannot leave an input out.
        zeros = [writer.expand(np.float32(0), algebra.shape(dims)) for dims in plan.bias_dims]
        biases = [
            zero if bias is None else bias
            for bias, zero in zip((key_bias, value_bias), zeros, strict=True)
        ]

        form, masks = plan.form._replace(precision=self.precision), self._mask(plan, algebra)
        signature = Signature(form, plan.channels_first, plan.is_per_sample, bool(masks))
        function = function_for(signature, self.model.opset_imports[""])
        self.model.functions[function.identifier()] = function
        inputs = plan.x(algebra, source), mk, mv, *biases, *masks
        y = writer.op(
            OP_TYPE, *inputs, domain=DOMAIN, overload=signature.overload, **signature.attributes
        )
        y.value.type = source.value.type
        if addend is not None:
            y = y + writer.op("CastLike", addend, y)
        result = plan.result(algebra, y)
        sink = plan.sink.handle
        if sink.dtype not in (None, source.value.dtype):
            result = writer.op("Cast", result, to=sink.dtype)
        for op in plan.ops:
            if op.output is not plan.sink and op.output.handle is not None:
                self._answer_for(op.output.handle, algebra.shape, plan.match.axes.dims(op.output))
        self._take_place(sink, result.value)

    def _take_place(self, old: ir.Value, new: ir.Value) -> None:
        old.name, new.name = new.name, old.name
        new.type, new.shape = old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        self.moved[old] = new

    def _answer_for(self, gone: ir.Value, shape_of: Any, dims: Any) -> None:
        """Gives the shape of a value that is no longer computed to the nodes that ask for it."""
        for node in [each for each in gone.consumers() if each.op_type in SHAPE_READERS]:
            asked = dims[node.attributes.get_int("start", 0) : node.attributes.get_int("end")]
            answer = self.writer.op("Identity", self.writer.sizes(shape_of(asked)))
            if node.op_type == "Size":
                answer = self.writer.op("ReduceProd", answer, keepdims=0)
            self._take_place(node.outputs[0], answer.value)


def _prepared(model: ir.Model) -> ir.Model:
    if model.opset_imports.get("", _LEAST_OPSET) < _LEAST_OPSET:
        base = next((t.base_dir for t in external_tensors(model)), "")
        model = ir.from_proto(
            onnx.version_converter.convert_version(ir.to_proto(model), _LEAST_OPSET)
        )
        ir.external_data.set_base_dir(model.graph, base)
    passes.InlinePass(lambda function: function.domain != DOMAIN)(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.ShapeInferencePass(strict_mode=False)(model)
    model.graph.sort()
    return model


def external_tensors(model: ir.Model) -> list[ir.ExternalTensor]:
    tensors = (each.const_value for graph in model.graphs() for each in graph.initializers.values())
    return [each for each in tensors if isinstance(each, ir.ExternalTensor)]


def _checked(plan: Plan | NearMiss) -> Plan | NearMiss:
    if isinstance(plan, NearMiss):
        return plan
    if not plan.match.normalisation.takes_any_mask:
        return NearMiss(plan.match.ops, "it multiplies by a mask that is not of type bool")
    if plan.sink.handle.dtype is ir.DataType.DOUBLE:
        return NearMiss(plan.match.ops, "the kernels do not take float64")
    return plan


def rewrite(
    model: ir.Model, feeds: Sequence[Feed], precision: str | None
) -> tuple[ir.Model, list[Plan | NearMiss]]:
    model = _prepared(model)
    example = run_example(model, feeds)
    found = [_checked(each) for each in recognise(read(model.graph, example), folds=True)]
    rewriter = _Rewriter(model, example, precision)
    for plan in found:
        if isinstance(plan, Plan):
            rewriter.replace(plan)
    model.opset_imports[DOMAIN] = 1
    model.ir_version = max(model.ir_version, _LEAST_IR_VERSION)
    model.graph.sort()
    passes.RemoveUnusedNodesPass()(model)
    return model, found
