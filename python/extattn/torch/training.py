"""Every form for training: the kernels' External Attention, and what surrounds it."""

import torch
from torch import Tensor

from .._form import Form
from . import formulas, frequencies, kernels
from .call import Call, Weights, check


def _faded_in(form: Form, call: Call, fade: Tensor) -> Tensor:
    """Zero, with the gradient of adding fade [B, S] times each slot's part of the output."""
    mk, mv, key_bias = (None if w is None else w.detach() for w in call.weights[:3])
    assert mk is not None
    assert mv is not None
    fade = fade.repeat(1, form.heads) if form.head_mode == "full" else fade
    faded = mv * fade[(slice(None), *[None] * (mv.ndim - 1))]
    weights = mk.expand(fade.shape[0], *mk.shape), faded, key_bias, None
    every_slot = call._replace(x=call.x.detach(), weights=weights, active_slots=None)
    return kernels.run(form, every_slot)[0]


def _external_attention(form: Form, call: Call, with_idle_slots: bool) -> list[Tensor]:
    form = Form(*form[:5], scale_by_tokens=form.scale_by_tokens)
    weights, counts = Weights(*call.weights), call.active_slots
    inner = call._replace(weights=weights[:4], return_used_slots=False)
    has_gate = counts is None and weights.gate_weight is not None
    if not (has_gate or with_idle_slots or call.return_used_slots):
        return kernels.run(form, inner)

    slots, fade = form.sizes(weights.mk.shape, weights.mv.shape).slots, None
    if has_gate:
        x = formulas.zero_padding(call.x, call.mask, call.channels_first)
        counts, fade = formulas.gated_slots(x, weights, call, slots)
    y = kernels.run(form, inner._replace(active_slots=counts))[0]
    if fade is not None:
        y = y + _faded_in(form, inner, fade)
    if counts is None:
        counts = torch.full(y.shape[:1], slots, device=y.device)
    elif with_idle_slots:
        idle = (torch.arange(slots, device=y.device) >= counts.unsqueeze(1)).float()
        y = formulas.add_idle_slots(form, call, y, idle if fade is None else idle - fade)
    return [y, counts.clone()] if call.return_used_slots else [y]


def run(form: Form, call: Call, with_idle_slots: bool = False) -> list[Tensor]:
    """y, then the slots used if the call asks for them."""
    if len(call.weights) <= 4 and not (with_idle_slots or call.return_used_slots):
        return kernels.run(form, call)
    if len(call.weights) > 4:  # the kernels check only what reaches them
        check(form, call)
    if form.sa_heads is None:
        return _external_attention(form, call, with_idle_slots)
    outputs = formulas.hybrid_attention(
        form, call, with_idle_slots, _external_attention, frequencies.split
    )
    return [output.contiguous() for output in outputs]
