"""The node's formula in standard operators, for an ONNX Runtime that lacks the library."""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from .._form import NORM_STEPS, SHORTEST_LENGTH, Form
from .symbols import Symbol, Writer

DOMAIN, OP_TYPE = "extattn", "ExternalAttention"
_INPUTS = ("x", "mk", "mv", "key_bias", "value_bias", "mask")
_AXES = {"tokens": 2, "slots": 3}  # of [B, H, N, S]
_ABSENT = np.float32(-1e37)


class Signature(NamedTuple):
    """All that the function's body depends on."""

    form: Form
    channels_first: bool
    is_per_sample: bool
    is_masked: bool

    @property
    def attributes(self) -> dict[str, Any]:
        form = self.form
        return {
            **{name: getattr(form, name) for name in ("norm", "heads", "head_mode", "eps")},
            "scale_by_tokens": int(form.scale_by_tokens),
            "channels_first": int(self.channels_first),
            "precision": form.precision or "",
        }

    @property
    def overload(self) -> str:
        words = [*self.attributes.values(), int(self.is_per_sample), int(self.is_masked)]
        return "_".join(map(str, words))


def _integers(*numbers: int) -> Any:
    return np.array(numbers, np.int64)


def _normalise(writer: Writer, form: Form, scores: Symbol, mask: Symbol | None) -> Symbol:
    op, x = writer.op, scores
    live = mask and op("Unsqueeze", mask, _integers(1, 3))

    def filled(values: Symbol, filler: Any) -> Symbol:
        return op("Where", live, values, np.float32(filler)) if live else values

    steps = NORM_STEPS[form.norm]
    if steps[-1][0] == "l1" and form.eps == 0:
        # From logarithms, which stay exact where every weight of a token underflows.
        x = op("LogSoftmax", filled(x, _ABSENT), axis=_AXES[steps[0][1]])
        steps = (("softmax", steps[1][1]),)
    for step, over in steps:
        axis = _AXES[over]
        if step == "unit":
            length = op("Sqrt", op("ReduceSum", x * x, _integers(axis)))
            x = x / op("Max", length, np.float32(SHORTEST_LENGTH))
        elif step == "softmax":
            x = filled(op("Softmax", filled(x, _ABSENT), axis=axis), 0)
        else:
            x = x / (op("ReduceSum", x, _integers(axis)) + form.eps)
    if not form.scale_by_tokens:
        return x
    if live:
        return x * op("ReduceSum", op("Cast", live, to=ir.DataType.FLOAT), _integers(2))
    return x * op("Cast", op("Gather", op("Shape", x), _integers(2)), to=ir.DataType.FLOAT)


def function_for(signature: Signature, opset: int) -> ir.Function:
    form, channels_first, is_per_sample, is_masked = signature
    inputs = [ir.val(name) for name in _INPUTS[: 5 + is_masked]]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports={"": opset}, name=OP_TYPE)
    writer = Writer(graph, is_function=True)
    op, is_full = writer.op, form.head_mode == "full"
    given, mk, mv, key_bias, value_bias, *masks = (Symbol(writer, each) for each in inputs)
    mask = masks[0] if masks else None

    def split(x: Symbol) -> Symbol:
        return writer.permute(op("Reshape", x, _integers(0, 0, form.heads, -1)), [0, 2, 1, 3])  # type: ignore[no-any-return]

    def merge(x: Symbol) -> Symbol:
        return op("Reshape", writer.permute(x, [0, 2, 1, 3]), _integers(0, 0, -1))

    def linear(x: Symbol, memory: Symbol, bias: Symbol) -> Symbol:
        rank = form.memory_rank + is_per_sample
        memory = writer.permute(memory, [*range(rank - 2), rank - 1, rank - 2])
        if is_per_sample and form.head_mode == "shared":
            memory = op("Unsqueeze", memory, _integers(1))
        return op("MatMul", x, memory) + op("Unsqueeze", bias, _integers(-2))

    x = op("Cast", given, to=ir.DataType.FLOAT)
    x = writer.permute(x, [0, 2, 1]) if channels_first else x
    scores = split(linear(x, mk, key_bias)) if is_full else linear(split(x), mk, key_bias)
    attention = _normalise(writer, form, scores, mask)
    y = (
        linear(merge(attention), mv, value_bias)
        if is_full
        else merge(linear(attention, mv, value_bias))
    )
    y = op("Where", op("Unsqueeze", mask, _integers(2)), y, np.float32(0)) if mask else y
    y = writer.permute(y, [0, 2, 1]) if channels_first else y
    graph.outputs.append(op("CastLike", y, given).value)
    attributes = [ir.Attr(name, ir.AttributeType.UNDEFINED, None) for name in signature.attributes]
    return ir.Function(DOMAIN, OP_TYPE, signature.overload, graph=graph, attributes=attributes)
