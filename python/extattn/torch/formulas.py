"""Every form in PyTorch's own operations, for whatever the kernels do not serve.

Both ONNX exporters must follow them with any B and N, so no branch depends on those.
"""

import torch
from torch import Tensor
from torch.nn import functional

from .._form import Form
from . import modes
from .call import Call, Weights, check
from .normalisation import Axes, along, normalise
from .self_attention import self_attention

_BY_TOKEN, _BY_HEAD, _CHANNELS_FIRST = Axes(1, 2, 3), Axes(2, 1, 3), Axes(3, 1, 2)


def zero_padding(x: Tensor, mask: Tensor | None, channels_first: bool = False) -> Tensor:
    """Selects rather than multiplies, since padding may hold NaN."""
    return x if mask is None else torch.where(mask.unsqueeze(1 if channels_first else 2), x, 0)


def _regroup(values: Tensor, axes: Axes, groups: int, width: int) -> Tensor:
    """The same channels or slots of each token, as `groups` of `width`."""
    shape = [values.shape[0]] * 4
    shape[axes.tokens], shape[axes.heads] = values.shape[axes.tokens], groups
    shape[axes.slots] = width
    return values.reshape(shape)


def _project(form: Form, axes: Axes, x: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
    """Maps each group of a token, by a memory that heads or samples may share."""
    memory, bias = memory.to(x.dtype), None if bias is None else bias.to(x.dtype)
    if memory.ndim == 2 and axes != _CHANNELS_FIRST:
        return functional.linear(x, memory, bias)
    if form.head_mode != "split":
        memory = memory.unsqueeze(-3)
    product = memory @ x if axes == _CHANNELS_FIRST else x @ memory.transpose(-1, -2)
    if bias is None:
        return product
    return product + bias.unsqueeze(-1 if axes == _CHANNELS_FIRST else -2).to(product.dtype)


def _gate(x: Tensor, weights: Weights, mask: Tensor | None, channels_first: bool) -> Tensor:
    """The share of the slots that each sample asks for. Padding must be zero."""
    assert weights.gate_weight is not None
    x, tokens = x.to(torch.promote_types(x.dtype, torch.float32)), 2 if channels_first else 1
    if mask is None:
        mean = x.sum(tokens) / modes.at_least(x.shape[tokens], 1)
    else:
        mean = x.sum(tokens) / mask.to(x.dtype).sum(1, keepdim=True).clamp(min=1)
    logit = (mean * weights.gate_weight.to(x.dtype)).sum(1)
    return (logit if weights.gate_bias is None else logit + weights.gate_bias).sigmoid()


def _read_values(
    form: Form, axes: Axes, attention: Tensor, weights: Weights, dtype: torch.dtype
) -> Tensor:
    bias = weights.value_bias
    if form.scale_by_tokens and dtype != attention.dtype and weights.mv.ndim == form.memory_rank:
        # The weights are near 1, and a 16-bit float would lose how they differ.
        attention, constant = attention - 1, weights.mv.sum(-1, dtype=attention.dtype)
        bias = constant if bias is None else constant + bias
    return _project(form, axes, attention.to(dtype), weights.mv, bias)


def external_attention(form: Form, call: Call) -> list[Tensor]:
    x, mask, active_slots = call.x, call.mask, call.active_slots
    weights, for_onnx = Weights(*call.weights), modes.is_for_onnx()
    has_gate = active_slots is None and weights.gate_weight is not None
    if has_gate or not for_onnx:  # or NaN in the padding would reach the gate and the gradients
        x = zero_padding(x, mask, call.channels_first)
    heads, groups = form.heads, 1 if form.head_mode == "full" else form.heads
    channels, slots, out_channels = form.sizes(weights.mk.shape, weights.mv.shape)
    batch, tokens = x.shape[0], x.shape[2 if call.channels_first else 1]

    if call.channels_first:
        axes, grouped = _CHANNELS_FIRST, x.reshape(batch, groups, channels // groups, tokens)
    else:
        axes, grouped = _BY_TOKEN, x.reshape(batch, tokens, groups, channels // groups)
        if groups > 1 and weights.mk.ndim > 2:
            axes, grouped = _BY_HEAD, grouped.transpose(1, 2)
    narrow = _regroup(
        _project(form, axes, grouped, weights.mk, weights.key_bias), axes, heads, slots
    )
    # The weights of l2_softmax differ by too little for a 16-bit float.
    scores = narrow.to(torch.promote_types(narrow.dtype, torch.float32))

    wanted = used = None
    if has_gate:
        wanted = _gate(x, weights, mask, call.channels_first) * slots
        active_slots = wanted.detach().nan_to_num(1).long().clamp(min=1)
    if active_slots is not None:
        ranks = torch.arange(1, slots + 1, device=x.device)
        used = ranks <= active_slots.unsqueeze(1)
    attention = normalise(form, scores, axes, mask, used)

    if wanted is not None and (wanted.requires_grad or modes.is_transformed()) and not for_onnx:
        # Straight through: this adds zero, and has the gradient of fading in each slot near the
        # cut, with the weights that it would have if all were used.
        fade = along(axes.slots, (wanted.unsqueeze(1) - ranks).sigmoid())
        unlimited = normalise(form, scores.detach(), axes, mask, None)
        attention = attention + (fade - fade.detach()) * unlimited

    y = _regroup(attention, axes, groups, heads * slots // groups)
    y = _read_values(form, axes, y, weights, narrow.dtype)
    if call.channels_first:
        y = y.reshape(batch, out_channels, tokens)
    else:
        y = (y if axes == _BY_TOKEN else y.transpose(1, 2)).reshape(batch, tokens, out_channels)
    if weights.value_bias is not None or narrow.dtype != scores.dtype or not for_onnx:
        y = zero_padding(y, mask, call.channels_first)

    outputs = [y]
    if call.return_attention:
        outputs.append(attention.permute(0, *axes))
    if call.return_used_slots:
        every_slot = torch.zeros(batch, dtype=torch.int64, device=x.device) + slots
        outputs.append(every_slot if active_slots is None else active_slots.clone())
    return outputs


def _sum_of_three(x: Tensor, axis: int) -> Tensor:
    padded = functional.pad(x, (0, 0) * (x.ndim - 1 - axis) + (1, 1))
    others = (slice(None),) * axis
    return padded[(*others, slice(-2))] + x + padded[(*others, slice(2, None))]


def _low_pass(form: Form, x: Tensor) -> Tensor:
    if form.grid is None:
        return _sum_of_three(x, 1 if form.over == "tokens" else 2) / 3
    image = x.reshape(x.shape[0], *form.grid, x.shape[2])
    return _sum_of_three(_sum_of_three(image, 1), 2).reshape(x.shape) / 9


def _both_branches(form: Form, call: Call) -> list[Tensor]:
    low = _low_pass(form, call.x)
    slow, *others = external_attention(form, Call(low, *call[1:]))
    assert form.sa_heads is not None
    fast = self_attention(call.x - low, call.weights[6:], form.sa_heads, form.window, call.mask)
    return [zero_padding(slow + fast, call.mask), *others]


def hybrid_attention(form: Form, call: Call) -> list[Tensor]:
    x, weights, mask = call[:3]
    if mask is None:
        return _both_branches(form, call)
    # Live tokens move to the front, so that they are each other's neighbours.
    steps = torch.arange(x.shape[1], device=x.device).expand_as(mask)
    seen, count = mask.long().cumsum(1), mask.long().sum(1, keepdim=True)
    places = torch.where(mask, seen - 1, count + steps - seen)
    order = torch.zeros_like(places).scatter(1, places, steps)
    samples = torch.arange(x.shape[0], device=x.device).unsqueeze(1)
    packed = zero_padding(x, mask)[samples, order]
    outputs = _both_branches(form, Call(packed, weights, steps < count, *call[3:]))
    return [output[samples, places] if output.ndim > 1 else output for output in outputs]


def run(form: Form, call: Call) -> list[Tensor]:
    """y, then the attention and the slots used if the call asks for them."""
    if not modes.is_traced():
        check(form, call)
    attend = external_attention if form.sa_heads is None else hybrid_attention
    return [output.contiguous() for output in attend(form, call)]
