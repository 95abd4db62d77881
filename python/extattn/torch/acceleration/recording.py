"""Records what PyTorch does as a graph for the recogniser.

It listens below autograd, where linear layers, matmul and einsum are the same few operators.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from ...recognise.graph import Graph, Value, literal

_RENAMED = {
    **dict.fromkeys(("clone", "alias", "detach", "lift_fresh", "lift_fresh_copy"), "same"),
    **dict.fromkeys(("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze"), "reshape"),
    **{name: name for name in ("expand", "sqrt", "rsqrt", "reciprocal", "exp", "log", "abs")},
    "sigmoid": "sigmoid",
    "neg": "negative",
}
_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power"}
_BINARY |= {"maximum": "maximum", "clamp_min": "maximum", "logical_and": "logical_and"}
_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "max": "max", "logsumexp": "logsumexp"}
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm", "_native_batch_norm_legit")
_SHAPED_LIKE = ("empty_like", "zeros_like", "ones_like", "full_like", "new_empty", "new_zeros")


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = Graph()
        self.is_listening = True
        self.size: Value | None = (
            None  # a number that the present operation was given, which varies
        )
        self.writers: set[Any] = set()  # the handles of what works in place
        self._values = WeakIdKeyDictionary()

    def value_of(self, given: Any) -> Value:
        if not isinstance(given, Tensor):
            return self.size if self.size and self.size.number == given else literal(given)
        if given not in self._values:
            self.bind(given, Value(tuple(given.shape)))
        return self._values[given]  # type: ignore[no-any-return]

    def bind(self, tensor: Tensor, value: Value) -> None:
        value.is_bool = tensor.dtype is torch.bool
        self._values[tensor] = value

    def use(self, outputs: object) -> None:
        """Notes that something outside the graph reads them."""
        self.graph.add("other", self._tensors_in(outputs), ())

    def _tensors_in(self, nested: object) -> Iterable[Value]:
        return [self.value_of(each) for each in tree_leaves(nested) if isinstance(each, Tensor)]

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if not self.is_listening:
            return function(*args, **kwargs or {})
        name = function.overloadpacket.__name__
        # Before the call, which may change a tensor's shape.
        inputs = self._tensors_in((args, kwargs))
        result = function(*args, **kwargs or {})
        outputs = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        if function._schema.is_mutable:
            self.writers.add(self.graph.handle)
        named = {each.name: each.default_value for each in function._schema.arguments}
        named |= dict(zip(named, args, strict=False)) | (kwargs or {})
        if not outputs:
            # Fake tensors are asked for their device in this way.
            if function.namespace != "prim":
                self.graph.add("other", inputs, ())
            return result
        known = self._translate(name.removesuffix("_"), named, outputs[0])
        read = [] if name in _SHAPED_LIKE else inputs
        for place, output in enumerate(outputs):
            if known is None:
                self.bind(output, self._other(read, output))
            else:
                self.bind(output, Value(tuple(output.shape)) if place else known)
        return result

    def _other(self, inputs: Iterable[Value], output: Tensor) -> Value:
        value = self.graph.add("other", inputs, output.shape)
        value.is_constant &= bool(inputs) and self.size is None
        return value

    def _translate(self, name: str, named: dict[str, Any], output: Tensor) -> Value | None:
        graph, shape, args = self.graph, output.shape, list(named.values())
        if name in ("scalar_tensor", "full") and output.numel() == 1:
            return self.value_of(named.get("s", named.get("fill_value")))
        if name.startswith("lift_fresh") and output.numel() == 1:
            with torch._subclasses.fake_tensor.unset_fake_temporarily():
                return literal(float(getattr(output, "constant", None) or args[0]))
        if not args or not isinstance(args[0], Tensor):
            return None
        x = self.value_of(args[0])
        if name == "_to_copy" and output.device == args[0].device:
            if output.is_floating_point() or x.is_bool:
                return graph.add("same", [x], shape)
            return graph.add("truth", [x], shape) if output.dtype is torch.bool else None
        if name in _RENAMED and (output.dtype is args[0].dtype or _RENAMED[name] != "reshape"):
            return graph.add(_RENAMED[name], [x], shape)
        if name == "repeat" and all(
            1 in pair for pair in zip(x.shape[::-1], args[1][::-1], strict=False)
        ):
            return graph.add("expand", [x], shape)
        if name in ("t", "transpose", "permute"):
            order = list(range(len(shape)))
            a, b = (0, -1) if name != "transpose" else args[1:]
            order[a], order[b] = order[b], order[a]
            return graph.permute(x, [dim % len(shape) for dim in named.get("dims", order)])
        return (
            self._elementwise(name, x, named, output)
            or self._reduction(name, x, named, shape)
            or self._layer(name, x, named, shape)
        )

    def _elementwise(
        self, name: str, x: Value, named: dict[str, Any], output: Tensor
    ) -> Value | None:
        graph, shape, others = self.graph, output.shape, list(named.values())[1:]

        def add(kind: str, *inputs: Any) -> Value:
            values = (each if isinstance(each, Value) else self.value_of(each) for each in inputs)
            return graph.add(kind, values, shape)

        if name in (*_BINARY, "rsub") and not named.get("rounding_mode"):
            if named.get("alpha", 1) != 1:
                return None
            return (
                add("subtract", others[0], x)
                if name == "rsub"
                else add(_BINARY[name], x, others[0])
            )
        if name == "clamp" and named["max"] is None:
            return add("maximum", x, named["min"])
        if name == "where":
            return add("where", x, *others)
        if name == "masked_fill":
            return add("where", *others, x)
        if name == "logical_not" or (name == "bitwise_not" and x.is_bool):
            return add("logical_not", x)
        if name == "bitwise_and" and output.dtype is torch.bool:
            return add("logical_and", x, others[0])
        if name in ("eq", "ne") and self.value_of(others[0]).number == 0:
            return add("logical_not" if name == "eq" else "truth", x)
        return None

    def _reduction(
        self, name: str, x: Value, named: dict[str, Any], shape: Sequence[int]
    ) -> Value | None:
        dims = named.get("dim")
        dims = [dims] if isinstance(dims, int) else dims or []
        if name in ("_softmax", "_log_softmax"):
            return self.graph.reduce(name[1:], x, dims, shape)
        if name == "linalg_vector_norm" and named["ord"] in (1, 2):
            return self.graph.reduce("norm", x, dims, shape, named["ord"])
        if name in _REDUCTIONS and "other" not in named:
            return self.graph.reduce(_REDUCTIONS[name], x, dims, shape)
        return None

    def _layer(
        self, name: str, x: Value, named: dict[str, Any], shape: Sequence[int]
    ) -> Value | None:
        graph, given = (
            self.graph,
            {n: self.value_of(v) for n, v in named.items() if isinstance(v, Tensor)},
        )
        if name in ("mm", "bmm"):
            return graph.matmul(*given.values())
        if name in ("addmm", "baddbmm") and named["alpha"] == named["beta"] == 1:
            return graph.add("add", [graph.matmul(*list(given.values())[1:]), x], shape)
        if name == "convolution":
            is_pointwise = {*given["weight"].shape[2:]} == {1} and not any(named["padding"])
            strides = (named["stride"] * len(shape))[: len(shape) - 2]
            if is_pointwise and not named["transposed"]:
                bias = given.get("bias")
                return graph.pointwise_convolution(
                    x, given["weight"], bias, named["groups"], strides
                )
        if name.startswith(_BATCH_NORMS) and not named.get("training") and len(given) in (3, 5):
            order = ("input", "running_mean", "running_var", "weight", "bias")[: len(given)]
            eps = named.get("eps", named.get("epsilon"))
            return graph.add("batch_norm", [given[each] for each in order], shape, number=eps)
        return None
