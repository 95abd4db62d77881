"""Every form in PyTorch's own operations, for whatever the kernels do not serve.

Both ONNX exporters must follow them with any B and N, so no branch depends on those.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .._form import Form
from . import modes
from .call import Call, Weights, check
from .normalisation import Axes, normalise
from .self_attention import self_attention

External = Callable[[Form, Call, bool], list[Tensor]]


def zero_padding(x: Tensor, mask: Tensor | None, channels_first: bool = False) -> Tensor:
    """Selects rather than multiplies, since padding may hold NaN."""
    return x if mask is None else torch.where(mask.unsqueeze(1 if channels_first else 2), x, 0)


class _Layout:
    """The order of the axes in which a call's products need the fewest copies."""

    def __init__(self, form: Form, call: Call) -> None:
        self.form, self.channels_first = form, call.channels_first
        # Whether heads come before tokens, so that each multiplies by a matrix of its own.
        self.by_head = form.head_mode != "full" and call.weights[0].ndim > 2
        if form.heads == 1:
            self.axes = Axes(2, None, 1) if self.channels_first else Axes(1, None, 2)
        elif self.channels_first:
            self.axes = Axes(3, 1, 2)
        else:
            self.axes = Axes(2, 1, 3) if self.by_head else Axes(1, 2, 3)

    def split_heads(self, values: Tensor) -> Tensor:
        heads, (batch, rows, columns) = self.form.heads, values.shape
        if heads == 1:
            return values
        if self.channels_first:
            return values.reshape(batch, heads, int(rows) // heads, columns)
        values = values.reshape(batch, rows, heads, int(columns) // heads)
        return values.transpose(1, 2) if self.by_head else values

    def merge_heads(self, values: Tensor) -> Tensor:
        if self.form.heads == 1:
            return values
        if self.channels_first:
            batch, heads, width, tokens = values.shape
            return values.reshape(batch, int(heads * width), tokens)
        values = values.transpose(1, 2) if self.by_head else values
        batch, tokens, heads, width = values.shape
        return values.reshape(batch, tokens, int(heads * width))

    def project(self, x: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        """By a memory that heads or samples may share."""
        memory, bias = memory.to(x.dtype), None if bias is None else bias.to(x.dtype)
        if self.form.head_mode == "split" and x.ndim == 3:
            memory, bias = memory.squeeze(-3), None if bias is None else bias.squeeze(0)
        if memory.ndim == 2 and not self.channels_first:
            return functional.linear(x, memory, bias)
        if self.form.head_mode == "shared" and x.ndim == 4:
            memory = memory.unsqueeze(-3)
        product = memory @ x if self.channels_first else x @ memory.transpose(-1, -2)
        if bias is None:
            return product
        return product + bias.unsqueeze(-1 if self.channels_first else -2).to(product.dtype)

    def scores(self, x: Tensor, weights: Weights) -> Tensor:
        if self.form.head_mode == "full":
            return self.split_heads(self.project(x, weights.mk, weights.key_bias))
        return self.project(self.split_heads(x), weights.mk, weights.key_bias)

    def values(self, attention: Tensor, mv: Tensor, bias: Tensor | None) -> Tensor:
        if self.form.head_mode == "full":
            return self.project(self.merge_heads(attention), mv, bias)
        return self.merge_heads(self.project(attention, mv, bias))

    def as_returned(self, attention: Tensor) -> Tensor:
        """[B, N, H, S]."""
        tokens, heads, slots = self.axes
        if heads is None:
            return attention.permute(0, tokens, slots).unsqueeze(2)
        return attention.permute(0, tokens, heads, slots)

    def from_returned(self, attention: Tensor) -> Tensor:
        tokens, heads, slots = self.axes
        if heads is None:
            return attention.squeeze(2).movedim((1, 2), (tokens, slots))
        return attention.movedim((1, 2, 3), (tokens, heads, slots))


def _gate(x: Tensor, weights: Weights, mask: Tensor | None, channels_first: bool) -> Tensor:
    """The share of the slots that each sample asks for. Padding must be zero."""
    assert weights.gate_weight is not None
    x, tokens = x.to(torch.promote_types(x.dtype, torch.float32)), 2 if channels_first else 1
    if mask is None:
        mean = x.sum(tokens) / modes.at_least(x.shape[tokens], 1)
    else:
        mean = x.sum(tokens) / mask.to(x.dtype).sum(1, keepdim=True).clamp(min=1)
    logit: Tensor = (mean * weights.gate_weight.to(x.dtype)).sum(1)
    return (logit if weights.gate_bias is None else logit + weights.gate_bias).sigmoid()


def gated_slots(
    x: Tensor, weights: Weights, call: Call, slots: int
) -> tuple[Tensor, Tensor | None]:
    """Each sample's count, and if the gate is learning its straight-through estimator.

    That is zeros of [B, S], with the gradient of fading in each slot near the cut.
    """
    wanted = _gate(x, weights, call.mask, call.channels_first) * slots
    counts = wanted.detach().nan_to_num(1).long().clamp(min=1)
    if not (wanted.requires_grad or modes.is_transformed()) or modes.is_for_onnx():
        return counts, None
    fade = (wanted.unsqueeze(1) - torch.arange(1, slots + 1, device=x.device)).sigmoid()
    return counts, fade - fade.detach()


def _read_values(
    layout: _Layout, attention: Tensor, weights: Weights, dtype: torch.dtype
) -> Tensor:
    form, mv, bias = layout.form, weights.mv, weights.value_bias
    if form.scale_by_tokens and dtype != attention.dtype and mv.ndim == form.memory_rank:
        # The weights are near 1, and a 16-bit float would lose how they differ.
        attention, constant = attention - 1, mv.sum(-1, dtype=attention.dtype)
        bias = constant if bias is None else constant + bias
    return layout.values(attention.to(dtype), mv, bias)


def add_idle_slots(form: Form, call: Call, y: Tensor, idle: Tensor) -> Tensor:
    """Gives each slot that idle [B, S] marks the average weight, 1, for every token.

    A centred Mv sums to little only over all of its slots. Without the idle ones, a sample would
    get a large constant that jumps with its slot count, and a gated layer would not learn.
    """
    mv = call.weights[1].to(idle.dtype)
    if form.head_mode == "full":
        mv = mv.reshape(mv.shape[0], form.heads, -1).sum(1)
    else:
        mv = mv.expand(form.heads, -1, -1).flatten(0, 1)
    constant = (idle.unsqueeze(1) * mv).sum(2).unsqueeze(2 if call.channels_first else 1)
    return zero_padding(y + constant, call.mask, call.channels_first).to(y.dtype)


def external_attention(
    form: Form, call: Call, with_idle_slots: bool, kept: Tensor | None = None
) -> list[Tensor]:
    """kept [B, N, H, S] says which weights dropout keeps, if that is not to be drawn."""
    x, mask, active_slots = call.x, call.mask, call.active_slots
    weights, for_onnx = Weights(*call.weights), modes.is_for_onnx()
    has_own_gains = mask is not None or call.return_attention or with_idle_slots
    if for_onnx and form.scale_by_tokens and not has_own_gains:
        # ONNX Runtime would make a pass over the attention just to scale it.
        weights = weights._replace(mv=weights.mv * x.shape[2 if call.channels_first else 1])
        form = form._replace(scale_by_tokens=False)
    has_gate = active_slots is None and weights.gate_weight is not None
    if has_gate or not for_onnx:  # or NaN in the padding would reach the gate and the gradients
        x = zero_padding(x, mask, call.channels_first)
    layout = _Layout(form, call)
    narrow, axes = layout.scores(x, weights), layout.axes
    slots = int(narrow.shape[axes.slots])
    # The weights of l2_softmax differ by too little for a 16-bit float.
    scores = narrow.to(torch.promote_types(narrow.dtype, torch.float32))

    fade = used = idle = None
    if has_gate:
        active_slots, fade = gated_slots(x, weights, call, slots)
    if active_slots is not None:
        used = torch.arange(1, slots + 1, device=x.device) <= active_slots.unsqueeze(1)
        idle = (~used).to(scores.dtype) if with_idle_slots else None
    attention = normalise(form, scores, axes, mask, used)

    if fade is not None:
        # A slot fades in with the weights that it would have if all were used.
        unlimited = normalise(form, scores.detach(), axes, mask, None)
        attention = attention + axes.along(axes.slots, fade) * unlimited
        idle = None if idle is None else idle - fade
    if kept is not None:
        attention = attention * layout.from_returned(kept) / (1 - call.dropout)
    elif call.dropout:
        attention = functional.dropout(attention, call.dropout)

    y = _read_values(layout, attention, weights, narrow.dtype)
    if idle is not None:
        y = add_idle_slots(form, call, y, idle)
    elif weights.value_bias is not None or narrow.dtype != scores.dtype or not for_onnx:
        y = zero_padding(y, mask, call.channels_first)

    outputs = [y]
    if call.return_attention:
        outputs.append(layout.as_returned(attention))
    if call.return_used_slots:
        every_slot = torch.zeros(x.shape[0], dtype=torch.int64, device=x.device) + slots
        outputs.append(every_slot if active_slots is None else active_slots.clone())
    return outputs


def _sum_of_three(x: Tensor, axis: int) -> Tensor:
    padded = functional.pad(x, (0, 0) * (x.ndim - 1 - axis) + (1, 1))
    others = (slice(None),) * axis
    return padded[(*others, slice(-2))] + x + padded[(*others, slice(2, None))]


def low_pass(form: Form, x: Tensor) -> Tensor:
    if form.grid is None:
        return _sum_of_three(x, 1 if form.over == "tokens" else 2) / 3
    image = x.reshape(x.shape[0], *form.grid, x.shape[2])
    return _sum_of_three(_sum_of_three(image, 1), 2).reshape(x.shape) / 9


def split_frequencies(form: Form, call: Call) -> tuple[Tensor, Tensor]:
    low = low_pass(form, call.x)
    return low, call.x - low


Split = Callable[[Form, Call], tuple[Tensor, Tensor]]


def _both_branches(
    form: Form, call: Call, with_idle_slots: bool, external: External, split: Split
) -> list[Tensor]:
    low, high = split(form, call)
    slow, *others = external(form, Call(low, *call[1:]), with_idle_slots)
    assert form.sa_heads is not None
    fast = self_attention(high, call.weights[6:], form.sa_heads, form.window, call.mask)
    return [zero_padding(slow + fast, call.mask), *others]


def _reorder(values: Tensor, order: Tensor) -> Tensor:
    """Each sample's tokens, in its own order."""
    firsts = torch.arange(order.shape[0], device=order.device).unsqueeze(1) * order.shape[1]
    return values.flatten(0, 1).index_select(0, (firsts + order).flatten()).reshape(values.shape)


def hybrid_attention(
    form: Form,
    call: Call,
    with_idle_slots: bool,
    external: External = external_attention,
    split: Split = split_frequencies,
) -> list[Tensor]:
    x, weights, mask = call[:3]
    if mask is None:
        return _both_branches(form, call, with_idle_slots, external, split)
    # Live tokens move to the front, so that they are each other's neighbours.
    steps = torch.arange(x.shape[1], device=x.device).expand_as(mask)
    seen, count = mask.long().cumsum(1), mask.long().sum(1, keepdim=True)
    places = torch.where(mask, seen - 1, count + steps - seen)
    order = torch.zeros_like(places).scatter(1, places, steps)
    packed = Call(_reorder(zero_padding(x, mask), order), weights, steps < count, *call[3:])
    outputs = _both_branches(form, packed, with_idle_slots, external, split)
    return [_reorder(output, places) if output.ndim > 1 else output for output in outputs]


def run(form: Form, call: Call, with_idle_slots: bool = False) -> list[Tensor]:
    """y, then the attention and the slots used if the call asks for them."""
    if not modes.is_traced():
        check(form, call)
    attend = external_attention if form.sa_heads is None else hybrid_attention
    return [output.contiguous() for output in attend(form, call, with_idle_slots)]
