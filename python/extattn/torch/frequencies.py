"""The hybrid's split of x into low and high frequencies, through the kernels and with gradients."""

from typing import Any

import torch
from torch import Tensor

from .._form import Form
from . import formulas, launch, modes
from .call import Call


class _ByKernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, form: Form, operator: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        ctx.form, ctx.operator = form, operator
        return launch.split(operator, x)

    @staticmethod
    def backward(ctx: Any, of_low: Tensor, of_high: Tensor) -> tuple[None, None, Tensor]:
        # The low-pass is symmetric, so it is its own gradient.
        difference = of_low - of_high
        if torch.is_grad_enabled() or modes.is_batched(difference) or modes.is_watched(difference):
            return None, None, formulas.low_pass(ctx.form, difference) + of_high
        return None, None, launch.split(ctx.operator, difference)[0].add_(of_high)


def split(form: Form, call: Call) -> tuple[Tensor, Tensor]:
    x, (mk, mv, *_) = call.x, call.weights
    # A compiler does better: it joins the formulas to their neighbours.
    if modes.is_watched(x) or x.dtype is not torch.float32:
        return formulas.split_frequencies(form, call)
    try:
        operator, _ = launch.operator_of(form, x, mk.shape, mv.shape)
        return _ByKernels.apply(form, operator, x)  # type: ignore[no-any-return]
    except ValueError:  # it is past a limit
        return formulas.split_frequencies(form, call)
