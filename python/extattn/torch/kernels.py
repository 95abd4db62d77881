"""The kernels as the custom op extattn::attention, and the rules for when they run."""

import contextlib
import importlib.util
import os
from typing import Any

import torch
from torch import Tensor

from .._form import Form
from . import backward, formulas, launch, modes
from .call import Call, check

_HAS_EXTENSION = importlib.util.find_spec("extattn._native") is not None
# CUDA's backward pass has run only under emulation, so it must be asked for.
_TRAINS_ON_CUDA = os.environ.get("EXTATTN_TRAIN_ON_CUDA") == "1"
_ARRAY_TYPES = (torch.float32, torch.bfloat16, torch.float16)

# Seven of a Call's fields, a Form's, and the rest of the Call's. New arguments go last and need
# defaults, for the sake of saved programs.
torch.library.define(
    "extattn::attention",
    "(Tensor x, Tensor?[] weights, Tensor? mask, Tensor? active_slots, bool channels_first, "
    "bool return_attention, bool return_used_slots, str norm, int heads, str head_mode, "
    "float eps, str? precision, int? sa_heads, str over, int[]? grid, int? window, "
    "bool scale_by_tokens=False, ScalarType? dtype=None, float dropout=0.0, Tensor? seed=None) "
    "-> Tensor[]",
)
_FORM = slice(7, 7 + len(Form._fields))


def _launch(form: Form, call: Call) -> list[Tensor]:
    try:
        return launch.forward(form, call)
    except launch.RefusedError:
        pass  # outside this clause, an error from below is not chained to the refusal
    return _instead_of_kernels(form, call)


def _instead_of_kernels(form: Form, call: Call) -> list[Tensor]:
    """The formulas say what is wrong with a call, if it is not just past a limit."""
    return _by_formulas(form, call)


def _by_formulas(form: Form, call: Call) -> list[Tensor]:
    """In f32 or wider, and in the type that the op promises."""
    with torch.autocast(call.x.device.type, enabled=False):
        wide = call.x.to(torch.promote_types(call.x.dtype, torch.float32))
        y, *others = formulas.run(form, call._replace(x=wide))
    return [y.to(call.dtype or call.x.dtype), *others]


def is_learning(call: Call) -> bool:
    return torch.is_grad_enabled() and any(
        tensor is not None and tensor.requires_grad for tensor in (call.x, *call.weights)
    )


def can_serve(call: Call) -> bool:
    """Whether the kernels can read this call's tensors, and nothing needs to see inside them."""
    x = call.x
    if x.dtype not in _ARRAY_TYPES or not (x.is_cpu or x.is_cuda):
        return False
    for tensor in (x, *call.weights, call.mask, call.active_slots):
        if tensor is not None and not modes.is_ordinary(tensor):
            return False
    return not (modes.is_transformed() or modes.is_traced() or modes.is_for_onnx())


def can_train(call: Call) -> bool:
    """Of a call that they can serve."""
    return _HAS_EXTENSION and (call.x.is_cpu or _TRAINS_ON_CUDA) and not call.return_attention


def _regroup(arguments: tuple[Any, ...]) -> tuple[Form, Call]:
    form = Form(*arguments[_FORM])
    grid = form.grid and (form.grid[0], form.grid[1])  # the dispatcher made it a list
    return form._replace(grid=grid), Call(*arguments[: _FORM.start], *arguments[_FORM.stop :])


def _real(*arguments: object) -> list[Tensor]:
    return _launch(*_regroup(arguments))


def _fake(*arguments: object) -> list[Tensor]:
    form, call = _regroup(arguments)
    check(form, call)
    sizes = form.sizes(call.weights[0].shape, call.weights[1].shape)
    return launch.empty_outputs(form, sizes, call)


def _differentiable(*arguments: object) -> list[Tensor]:
    """A program that was exported without gradients may be asked for them later."""
    form, call = _regroup(arguments)
    if not can_serve(call):
        return _by_formulas(form, call)
    if is_learning(call):
        return _with_gradients(form, call)
    with torch._C._AutoDispatchBelowAutograd():
        outputs: list[Tensor] = torch.ops.extattn.attention(*arguments)
    return outputs


def _with_gradients(form: Form, call: Call) -> list[Tensor]:
    is_bare = len(call.weights) <= 4 and not call.return_used_slots
    if not (is_bare and can_train(call) and form.precision != "int8"):
        return _by_formulas(form, call)
    with contextlib.suppress(launch.RefusedError):
        return [backward.run(form, call if call.dtype else call._replace(dtype=call.x.dtype))]
    return _instead_of_kernels(form, call)


def _batched(*arguments: object) -> list[Tensor]:
    return _by_formulas(*_regroup(arguments))


torch.library.impl("extattn::attention", ("cpu", "cuda"), _real)
torch.library.impl("extattn::attention", "Autograd", _differentiable)
torch.library.impl("extattn::attention", "FuncTorchBatchedDecomposition", _batched)
torch.library.register_fake("extattn::attention", _fake)


def run(form: Form, call: Call) -> list[Tensor]:
    """y, then the attention and the slots used if the call asks for them."""
    if modes.is_watched(call.x):
        outputs: list[Tensor] = torch.ops.extattn.attention(
            call.x, list(call.weights), *call[2 : _FORM.start], *form, *call[_FORM.start :]
        )
        return outputs
    # Nothing is watching, so the dispatcher's microseconds can be saved.
    return _with_gradients(form, call) if is_learning(call) else _launch(form, call)
