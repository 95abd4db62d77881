"""Brings any tensor to the shape of a Call, and sends that to the kernels or the formulas."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .._form import Form
from . import formulas, kernels, modes, training
from .call import Call, Weights, check, check_dropout, check_x

Counts = Tensor | Sequence[int] | int | None


def output_type(x: Tensor) -> torch.dtype:
    """That of a linear layer."""
    if torch._C._is_any_autocast_enabled() and x.dtype is not torch.float64:
        device = x.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    return x.dtype


def precision_for(x: Tensor, dtype: torch.dtype | None) -> str:
    """For a call that names none, by its output's type. A GPU's kernels have only f32."""
    return "bf16" if dtype is torch.bfloat16 and x.is_cpu else "f32"


def _serve(form: Form, call: Call, with_idle_slots: bool) -> list[Tensor]:
    if form.precision is None:
        form = form._replace(precision=precision_for(call.x, call.dtype))
    if not with_idle_slots:
        return kernels.run(form, call)
    y, *others, used = kernels.run(form, call._replace(return_used_slots=True))
    slots = form.sizes(call.weights[0].shape, call.weights[1].shape).slots
    idle = torch.arange(slots, device=y.device) >= used.unsqueeze(1)
    y = formulas.add_idle_slots(form, call, y, idle.float())
    return [y, *others, used] if call.return_used_slots else [y, *others]


def _train(form: Form, call: Call, with_idle_slots: bool) -> list[Tensor]:
    if form.precision in (None, "int8"):
        form = form._replace(precision=precision_for(call.x, call.dtype))
    if call.dropout:
        call = call._replace(seed=torch.randint(2**63 - 1, (), device="cpu"))
    return training.run(form, call, with_idle_slots)


def _run(form: Form, call: Call, with_idle_slots: bool) -> list[Tensor]:
    path: formulas.External = formulas.run
    if kernels.can_serve(call):
        if not (call.dropout or kernels.is_learning(call)):
            path = _serve
        elif kernels.can_train(call):
            path = _train
    y, *others = path(form, call, with_idle_slots)
    return [y if y.dtype is call.dtype else y.to(call.dtype), *others]


def _dense(tensor: Any) -> Any:
    return tensor if tensor is None or tensor.layout is torch.strided else tensor.to_dense()


def _attend_nested(form: Form, weights: Sequence[Any], x: Tensor, *options: Any) -> Any:
    """Pads the samples. y is nested as x is, and the attention stays padded."""
    samples = x.unbind()
    lengths = [len(sample) for sample in samples]
    padded = pad_sequence(list(samples), batch_first=True)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)
    mask = mask.to(x.device)
    outputs = attend(form, weights, padded, mask, *options)
    y, *others = outputs if isinstance(outputs, tuple) else (outputs,)
    if x.layout is torch.jagged and x.is_contiguous():
        # Only tensors with the same offsets can be added.
        y = torch.nested.nested_tensor_from_jagged(y[mask], x.offsets())  # type: ignore[attr-defined]
    else:
        y = torch.nested.as_nested_tensor(list(y[mask].split(lengths)), layout=x.layout)
    return (y, *others) if others else y


def _slot_counts(counts: Tensor | Sequence[int] | int, x: Tensor) -> Tensor:
    if isinstance(counts, int | torch.SymInt):
        return x.new_full(x.shape[:1], counts, dtype=torch.int64)
    counts = (
        counts.to(x.device)
        if isinstance(counts, Tensor)
        else torch.as_tensor(counts, device=x.device)
    )
    if counts.is_floating_point() or counts.dtype is torch.bool:
        raise TypeError(f"active_slots must hold integers, not {counts.dtype}")
    return counts.long() if counts.ndim else counts.long().expand(x.shape[0])


def attend(
    form: Form,
    weights: Sequence[Any],
    x: Tensor,
    mask: Tensor | None = None,
    active_slots: Counts = None,
    channels_first: bool = False,
    return_attention: bool = False,
    return_used_slots: bool = False,
    with_idle_slots: bool = False,
    dropout: float = 0.0,
) -> Any:
    """y, or a tuple of y and what else is asked for. Weights are in the order of Weights."""
    if not isinstance(x, Tensor) or not x.is_floating_point():
        raise TypeError(f"x must be a tensor of floats, not {getattr(x, 'dtype', type(x))}")
    if mask is not None and getattr(mask, "dtype", None) is not torch.bool:
        raise TypeError(f"mask must be torch.bool, not {getattr(mask, 'dtype', type(mask))}")
    if x.is_nested:
        if mask is not None or channels_first:
            raise ValueError("a nested x must be [B, N, D], and takes no mask")
        options = return_attention, return_used_slots, with_idle_slots, dropout
        return _attend_nested(form, weights, x, active_slots, False, *options)
    x, mask, weights = _dense(x), _dense(mask), [_dense(weight) for weight in weights]
    counts = None if active_slots is None else _slot_counts(active_slots, x)

    image = None
    if x.ndim != 3:
        if not (channels_first and x.ndim > 3):
            check(form, Call(x, weights, channels_first=channels_first))
        image, x = x.shape[2:], x.flatten(2)
        if mask is not None and mask.ndim > 2 and (modes.is_traced() or mask.shape[1:] == image):
            mask = mask.flatten(1)
    # A channels_last tensor is tokens first in memory, and so will its output be.
    transposed = channels_first and (
        form.sa_heads is not None or (not modes.is_traced() and x.stride(1) == 1)
    )
    if transposed:
        if not modes.is_traced():
            check_x(x, form.sizes(weights[0].shape, weights[1].shape).channels, True)
        x, channels_first = x.transpose(1, 2), False
    extras = return_attention, return_used_slots, output_type(x), dropout
    call = Call(x, weights, mask, counts, channels_first, *extras)
    y, *others = _run(form, call, with_idle_slots)
    if transposed:
        y = y.transpose(1, 2)
    if image is not None:
        y = y.reshape(y.shape[0], y.shape[1], *image)
    return (y, *others) if others else y


def external_attention(
    x: Tensor,
    mk: Tensor,
    mv: Tensor,
    *,
    norm: str = "l2_softmax",
    heads: int = 1,
    head_mode: str = "full",
    eps: float = 1e-9,
    scale_by_tokens: bool = False,
    key_bias: Tensor | None = None,
    value_bias: Tensor | None = None,
    mask: Tensor | None = None,
    active_slots: Counts = None,
    channels_first: bool = False,
    return_attention: bool = False,
    return_used_slots: bool = False,
    precision: str | None = None,
    dropout: float = 0.0,
) -> Any:
    """External Attention with the given memories, which may have a first axis of B."""
    form = Form(norm, heads, head_mode, eps, precision, scale_by_tokens=scale_by_tokens)
    weights = mk, mv, key_bias, value_bias
    for name, weight in zip(Weights._fields, weights, strict=False):
        if not isinstance(weight, Tensor) and (weight is not None or name in ("mk", "mv")):
            raise TypeError(f"{name} must be a tensor, not {type(weight)}")
    check_dropout(dropout)
    extras = return_attention, return_used_slots, False, dropout
    return attend(form, weights, x, mask, active_slots, channels_first, *extras)
