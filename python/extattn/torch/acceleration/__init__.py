"""Speeds up the External Attention that a model has written by hand."""

import copy
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from ..._form import PRECISIONS, choice
from ...recognise import NearMiss, Op, Plan, recognise
from ...recognise.graph import LAYOUTS
from .. import modes
from ..memory import Memory
from .recording import Recorder
from .replacement import VISIT, Visit
from .rewriting import backend

_compiled: dict[type, Callable[..., Any]] = {}


class Finding(NamedTuple):
    module: str  # its name in the model
    is_replaced: bool
    detail: str  # the form, or why it was left

    def __str__(self) -> str:
        verb = "replaced" if self.is_replaced else "left"
        return f"{self.module or 'the model'}: {verb}: {self.detail}"


@functools.cache
def _settings() -> Any:
    """Unlike config.patch, it costs little on each call. It is late, as dynamo loads slowly."""
    return torch._dynamo.config._make_closure_patcher(
        recompile_limit=64,  # each mode, thread count and rank of input is compiled apart
        specialize_float=True,  # so that eps is a literal
        skip_nnmodule_hook_guards=False,
    )


def _enter(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    return type(module).forward(module, *args, **kwargs)


def _compiled_forward(kind: type) -> Callable[..., Any]:
    if kind not in _compiled:
        # torch.compile keeps its graphs with a function's code, and limits their number.
        code = _enter.__code__.replace(co_name=f"{kind.__name__}_{len(_compiled)}")
        _compiled[kind] = torch.compile(types.FunctionType(code, globals()), backend=backend)
    return _compiled[kind]


class _Forward:
    """Stands in for one module's `forward`. Copies and pickles of the model have it too."""

    def __init__(self, module: nn.Module, precision: str | None) -> None:
        self.module, self.visit = module, Visit(precision)
        # Exporters read the signature.
        self.__wrapped__ = types.MethodType(type(module).forward, module)
        self.__code__ = self.__wrapped__.__code__

    def __reduce__(self) -> tuple[Any, ...]:
        return _Forward, (self.module, self.visit.precision)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if modes.is_recorded() or modes.is_traced() or modes.is_transformed():
            return _enter(self.module, *args, **kwargs)
        token, revert_settings = VISIT.set(self.visit), _settings()()
        try:
            return _compiled_forward(type(self.module))(self.module, *args, **kwargs)
        finally:
            revert_settings()
            VISIT.reset(token)


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """So that the example changes no statistic and draws no random number."""
    were_training = {module: module.training for module in model.modules()}
    try:
        with torch.inference_mode(False), torch.no_grad():
            model.eval()
            yield
    finally:
        for module, was_training in were_training.items():
            module.training = was_training


def _record(model: nn.Module, inputs: tuple[Any, ...]) -> Recorder:
    """Each operation's handle is the stack of the modules' calls that it ran in."""
    recorder = Recorder()
    graph = recorder.graph
    graph.handle = ()
    for weight in (*model.parameters(), *model.buffers()):
        recorder.value_of(weight).is_constant = True

    def hook(module: nn.Module, name: str) -> Iterator[Any]:
        def enter(*_: object) -> None:
            graph.handle = (*graph.handle, (name, len(graph.ops)))

        def leave(*_: object) -> None:
            graph.handle = graph.handle[:-1]

        yield module.register_forward_pre_hook(enter, prepend=True)
        yield module.register_forward_hook(leave)

    with ExitStack() as hooks, recorder:
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                for handle in hook(module, name):
                    hooks.enter_context(handle)
        recorder.use(model(*inputs))
    # Here any value will do as an end of a plan, which only has to tell what module it lies in.
    for op in graph.ops:
        for value in (*op.inputs, op.output):
            value.handle = True
    return recorder


def _owner(ops: Sequence[Op]) -> str:
    """The innermost module whose one call holds them all."""
    stacks = [op.handle for op in ops if op.kind not in LAYOUTS]
    shared = [call for call in stacks[0] if all(call in stack for stack in stacks)]
    return shared[-1][0] if shared else ""


def accelerate(
    model: nn.Module,
    example_inputs: tuple[Any, ...],
    *,
    precision: str | None = None,
    report: Callable[[Finding], object] | None = None,
) -> nn.Module:
    """A model that shares this one's parameters, and runs its External Attention in the kernels.

    `report`, such as `print`, is called for each layer that was replaced, and each near miss.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(example_inputs, tuple):
        given = type(example_inputs).__name__
        raise TypeError(f"example_inputs must be a tuple such as (x,), not a {given}")
    choice("precision", precision, (*PRECISIONS, None))
    fast = _sharing_copy(model, {})
    with _evaluating(fast):
        found = recognise(_record(fast, example_inputs).graph, folds=True)
        findings = [
            Finding(_owner(f.ops), False, f.reason) for f in found if isinstance(f, NearMiss)
        ]
        owners = dict.fromkeys(_owner(each.ops) for each in found if isinstance(each, Plan))
        # An outer module's graph takes in the layers of those inside it.
        names = [n for n in owners if not any(_is_inside(n, other) for other in owners)]
        for name in names:
            module = fast.get_submodule(name)
            if "forward" not in vars(module):
                vars(module)["forward"] = _Forward(module, precision)
        fast(*example_inputs)
    findings += [each for name in names for each in _keep_if_used(fast.get_submodule(name), name)]
    for module in fast.modules():
        if isinstance(module, Memory) and precision is not None:
            module.precision = precision  # type: ignore[assignment]
    order = {name: place for place, (name, _) in enumerate(fast.named_modules())}
    for finding in sorted(findings, key=lambda each: order[each.module]) if report else ():
        report(finding)  # type: ignore[misc]
    return fast


def _is_inside(name: str, other: str) -> bool:
    return name != other and (not other or name.startswith(other + "."))


def _sharing_copy(module: nn.Module, copies: dict[nn.Module, nn.Module]) -> nn.Module:
    """New modules around the same parameters and buffers."""
    if isinstance(module, torch.jit.ScriptModule):
        return module
    if module not in copies:
        new = copies[module] = object.__new__(type(module))
        state = vars(module).items()
        vars(new).update({k: copy.copy(v) if isinstance(v, dict | set) else v for k, v in state})
        if isinstance(vars(new).get("forward"), _Forward):
            del vars(new)["forward"]
        for name, child in module._modules.items():
            new._modules[name] = None if child is None else _sharing_copy(child, copies)
    return copies[module]


def _keep_if_used(module: nn.Module, name: str) -> list[Finding]:
    forward = vars(module)["forward"]
    if not isinstance(forward, _Forward):
        return [Finding(name, False, "something else has replaced its forward method")]
    checked = forward.visit.checked.items()
    findings = [Finding(name, not failure, failure or str(each.plan)) for each, failure in checked]
    if not any(each.is_replaced for each in findings):
        del vars(module)["forward"]
    return findings or [Finding(name, False, "it cannot be traced in one piece")]
