"""A backend for torch.compile that replaces External Attention, and runs the rest as it is."""

import contextlib
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional

from ...recognise import NotAttentionError, Plan, Value, recognise
from .recording import Recorder
from .replacement import Replacement

_ADDS, _RELUS = (operator.add, torch.add), (torch.relu, functional.relu)


def _is_weight(node: fx.Node, example: Tensor) -> bool:
    """A wrong answer costs time alone, since packed weights are compared on each call."""
    return isinstance(example, nn.Parameter) or "_buffers_" in node.name or node.op == "get_attr"


class _Reader(fx.Interpreter):
    """Runs a graph on tensors that hold no values, so that nothing changes."""

    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.recorder = Recorder()
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            FakeTensorMode(allow_non_fake_inputs=True),
            self.recorder,
        ):
            self.run(*inputs)

    def run_node(self, node: fx.Node) -> Any:
        recorder, graph = self.recorder, self.recorder.graph
        graph.handle = node
        numbers = [each for each in node.all_input_nodes if isinstance(self.env[each], int | float)]
        recorder.size = Value((), numbers[0], number=self.env[numbers[0]]) if numbers else None
        is_dropout = node.target is functional.dropout
        recorder.is_listening = node.op not in ("placeholder", "get_attr") and not is_dropout
        result = super().run_node(node)
        if node.op == "output":
            recorder.use(result)
        elif is_dropout:
            result = self._dropout(*self.fetch_args_kwargs_from_env(node))
        elif not recorder.is_listening and isinstance(result, Tensor):
            real = result
            result = torch.empty_strided(
                real.shape, real.stride(), dtype=real.dtype, device=real.device
            )
            recorder.bind(result, Value(tuple(real.shape), is_constant=_is_weight(node, real)))
        if isinstance(result, Tensor):
            value = recorder.value_of(result)
            if value.op is not None and value.handle is not None and node not in recorder.writers:
                # Such as contiguous(), which had nothing to do.
                value = graph.add("same", [value], value.shape)
                recorder.is_listening = False
                recorder.bind(result := result.detach(), value)
            if value.handle is None and node not in recorder.writers:
                value.handle = node
        return result

    def _dropout(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
        def read(
            input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
        ) -> Tensor:
            kind, x = "dropout" if training and p else "same", self.recorder.value_of(input)
            result = input.detach()
            self.recorder.bind(result, self.recorder.graph.add(kind, [x], x.shape, number=p))
            return result

        return read(*args, **kwargs)


def _extract(module: fx.GraphModule, nodes: list[fx.Node], inputs: list[fx.Node]) -> fx.GraphModule:
    graph = fx.Graph()
    copies = {each: graph.placeholder(f"input_{place}") for place, each in enumerate(inputs)}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[nodes[-1]])
    return fx.GraphModule(module, graph)


def _replace(module: fx.GraphModule, plan: Plan, reader: _Reader, moved: dict[Any, Any]) -> None:
    graph, sink = module.graph, plan.sink.handle
    covered = {op.handle for op in plan.ops}
    nodes = [node for node in graph.nodes if node in covered]
    span = [node for node in graph.nodes if nodes[0] < node < sink and node not in covered]
    like = reader.env[sink]
    if like.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        raise NotAttentionError(f"the kernels do not take {like.dtype}")
    if reader.recorder.writers & {*span}:
        raise NotAttentionError("something is written in place while it runs")

    def node_of(value: Value) -> Any:
        return getattr(value.handle, "handle", value.handle)

    read = [each for node in nodes for each in node.all_input_nodes if each not in covered]
    own = [node_of(each) for each in (plan.source, *plan.arrays, plan.match.mask) if each]
    inputs = list(dict.fromkeys(moved.get(each, each) for each in read + own))
    handles = [next((old for old, new in moved.items() if new is each), each) for each in inputs]
    replacement = Replacement(plan, handles, _extract(module, nodes, inputs), like, graph)
    with graph.inserting_after(sink):
        moved[sink] = graph.call_function(replacement, tuple(inputs))
    sink.replace_all_uses_with(moved[sink])
    for node in reversed(nodes):
        if node.users:
            with graph.inserting_after(node):
                sources = tuple(moved.get(node_of(each), node_of(each)) for each in plan.sized_by)
                value = reader.recorder.value_of(reader.env[node])
                node.replace_all_uses_with(
                    graph.call_function(replacement.stand_in(value), sources)
                )
        graph.erase_node(node)


def _overwrite(output: fx.Node, like: Tensor, examples: dict[fx.Node, Any]) -> None:
    """Lets a residual and a ReLU work in place on an output that nothing else reads."""
    while len(output.users) == 1:
        (user,) = output.users
        others = [each for each in user.args if each is not output]
        is_add = user.target in _ADDS and len(others) == 1 and not user.kwargs
        if not (is_add or user.target in _RELUS):
            return
        result = examples[user]
        if (result.shape, result.stride(), result.dtype) != (like.shape, like.stride(), like.dtype):
            return
        user.op, user.target = "call_method", "add_" if is_add else "relu_"
        user.args, user.kwargs = (output, *others) if is_add else (output,), {}
        output = user


class _Rewritten:
    """It waits for the first call, whose tensors tell the sizes that the graph leaves open."""

    def __init__(self, module: fx.GraphModule) -> None:
        self.module, self.lock = module, threading.Lock()
        self.forward: Callable[..., Any] | None = None

    def __call__(self, *inputs: Any) -> Any:
        if self.forward is None:
            with self.lock:
                self.forward = self.forward or self._rewrite(inputs)
        return self.forward(*inputs)

    def _rewrite(self, inputs: Sequence[Any]) -> Callable[..., Any]:
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        # Only the CPU keeps packed weights, without which folding would be done on each call.
        folds = not torch.is_grad_enabled() and all(each.is_cpu for each in tensors)
        reader = _Reader(self.module, inputs)
        moved: dict[Any, Any] = {}
        for plan in recognise(reader.recorder.graph, folds):
            if isinstance(plan, Plan):
                with contextlib.suppress(NotAttentionError):
                    _replace(self.module, plan, reader, moved)
        if not torch.is_grad_enabled():
            for sink, output in moved.items():
                _overwrite(output, reader.env[sink], reader.env)
        self.module.recompile()
        return self.module.forward


def backend(module: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
    return _Rewritten(module)
