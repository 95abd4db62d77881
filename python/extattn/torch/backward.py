"""External Attention with no gate as a function that autograd follows, through the kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._form import Form
from . import formulas, launch, modes
from .call import Call, check

_INPUTS = (
    "Tensor x, Tensor?[] weights, Tensor? mask, Tensor? active_slots, Tensor? seed, "
    "bool channels_first, ScalarType dtype, float dropout, str norm, int heads, str head_mode, "
    "float eps, str? precision, bool scale_by_tokens"
)
# What a compiler sees of the two passes.
torch.library.define("extattn::forward_pass", f"({_INPUTS}) -> Tensor[]")
torch.library.define(
    "extattn::backward_pass",
    f"(Tensor logsumexp, Tensor of_y, bool[] wanted, {_INPUTS}) -> Tensor[]",
)


def _as_arguments(form: Form, call: Call) -> tuple[Any, ...]:
    tensors = call.x, list(call.weights), call.mask, call.active_slots, call.seed
    return *tensors, call.channels_first, call.dtype, call.dropout, *form[:5], form.scale_by_tokens


def _regroup(arguments: Sequence[Any]) -> tuple[Form, Call]:
    x, weights, mask, counts, seed, channels_first, dtype, dropout, *options, scaled = arguments
    call = Call(x, weights, mask, counts, channels_first, False, False, dtype, dropout, seed)
    return Form(*options)._replace(scale_by_tokens=scaled), call


def _forward(form: Form, call: Call) -> list[Tensor]:
    return launch.forward(form, call, keeps_logsumexp=True)


def _fake_forward(*arguments: object) -> list[Tensor]:
    form, call = _regroup(arguments)
    check(form, call)
    if call.x.is_cuda:  # which may refuse the form, while the formulas can still be compiled
        shapes = (torch.Size(map(int, w.shape[-form.memory_rank :])) for w in call.weights[:2])
        launch.operator_of(form, call.x, *shapes)
    sizes = form.sizes(call.weights[0].shape, call.weights[1].shape)
    return [*launch.empty_outputs(form, sizes, call), launch.empty_logsumexp(form, sizes, call.x)]


def _backward(
    logsumexp: Tensor, of_y: Tensor, wanted: Sequence[bool], *arguments: object
) -> list[Tensor]:
    return launch.backward(*_regroup(arguments), logsumexp, of_y, wanted)


torch.library.impl("extattn::forward_pass", ("cpu", "cuda"), lambda *all: _forward(*_regroup(all)))
torch.library.impl("extattn::backward_pass", ("cpu", "cuda"), _backward)
torch.library.register_fake("extattn::forward_pass", _fake_forward)
torch.library.register_fake(
    "extattn::backward_pass",
    lambda _, __, wanted, *all: launch.empty_gradients(_regroup(all)[1], wanted),
)


def _kept_weights(form: Form, call: Call) -> Tensor:
    """Which weights the kernels' dropout keeps. With zero keys, no other weight is zero."""
    weights = [torch.zeros_like(memory) for memory in call.weights[:2]]
    blank = call._replace(x=torch.zeros_like(call.x), weights=weights, return_attention=True)
    return launch.forward(form, blank)[1] != 0


def _by_formulas(form: Form, call: Call, of_y: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor]:
    """Gradients that can be differentiated in their turn, or batched."""
    create_graph = torch.is_grad_enabled()
    kept = _kept_weights(form, call) if call.dropout else None
    with torch.enable_grad(), torch.autocast(of_y.device.type, enabled=False):
        # A view of each, in case one tensor is given twice.
        given = call.x, *call.weights
        inputs: list[Any] = [each if each is None else each.view_as(each) for each in given]
        wide = call._replace(x=inputs[0].float(), weights=inputs[1:])
        y = formulas.external_attention(form, wide, False, kept)[0].to(of_y.dtype)
    sources = [each for each, wants in zip(inputs, wanted, strict=True) if wants]
    return torch.autograd.grad(y, sources, of_y, create_graph=create_graph)


class _ByKernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, form: Form, call: Call, x: Tensor, *weights: Tensor | None) -> Tensor:
        call = Call(x, weights, *call[2:])
        if modes.is_watched(x):
            y, logsumexp = torch.ops.extattn.forward_pass(*_as_arguments(form, call))
        else:
            y, logsumexp = _forward(form, call)
        ctx.save_for_backward(logsumexp, x, call.mask, call.active_slots, call.seed, *weights)
        ctx.form, ctx.options = form, (call.channels_first, False, False, call.dtype, call.dropout)
        return y  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, of_y: Tensor) -> tuple[Tensor | None, ...]:
        logsumexp, x, mask, counts, seed, *weights = ctx.saved_tensors
        of_y = of_y if of_y.layout is torch.strided else of_y.to_dense()
        form, wanted = ctx.form, ctx.needs_input_grad[2:]
        call = Call(x, weights, mask, counts, *ctx.options, seed)  # type: ignore[call-arg]
        if torch.is_grad_enabled() or modes.is_batched(of_y) or not modes.is_ordinary(of_y):
            gradients = _by_formulas(form, call, of_y, wanted)
        elif modes.is_watched(of_y):
            arguments = _as_arguments(form, call)
            gradients = torch.ops.extattn.backward_pass(logsumexp, of_y, wanted, *arguments)
        else:
            gradients = launch.backward(form, call, logsumexp, of_y, wanted)
        each = iter(gradients)
        return None, None, *(next(each) if wants else None for wants in wanted)


def run(form: Form, call: Call) -> Tensor:
    """y, in f32 or bf16. The weights are the memories and their biases."""
    y: Tensor = _ByKernels.apply(form, call, call.x, *call.weights[:4])
    return y
