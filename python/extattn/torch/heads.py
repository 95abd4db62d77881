"""Writes a layer with other heads, which compute the same function."""

import torch
from torch import Tensor

from .._form import Form
from .call import Weights

# Under slot_softmax_l1, equal scores give weights that miss 1 by up to eps times S.
_MOST_EPS_TIMES_SLOTS = 1e-5


def as_full_heads(form: Form, memory: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    bias = memory.new_zeros(memory.shape[:-1]) if bias is None else bias
    if form.head_mode == "full":
        return memory, bias
    blocks = memory.expand(form.heads, -1, -1)
    return torch.block_diag(*blocks), bias.expand(form.heads, -1).flatten()  # type: ignore[no-untyped-call]


def with_idle_slots_as_heads(form: Form, weights: Weights) -> tuple[Form, Weights]:
    """What formulas.add_idle_slots adds, in terms that an operator knows.

    The bias gains every slot's value. One more head, whose zero keys give each slot in use the
    weight 1, takes those slots' values away again.
    """
    slots = form.sizes(weights.mk.shape, weights.mv.shape).slots
    if form.norm == "slot_softmax_l1" and form.eps * slots > _MOST_EPS_TIMES_SLOTS:
        most = _MOST_EPS_TIMES_SLOTS / slots
        raise ValueError(f"an operator with this gate needs eps up to {most:.1g}, not {form.eps}")
    mk, key_bias = as_full_heads(form, weights.mk, weights.key_bias)
    mv, value_bias = as_full_heads(form, weights.mv, weights.value_bias)
    of_all_heads = mv.reshape(len(mv), form.heads, slots).sum(1)
    return form._replace(heads=form.heads + 1, head_mode="full"), weights._replace(
        mk=torch.cat([mk, torch.zeros_like(mk[:slots])]),
        key_bias=torch.cat([key_bias, torch.zeros_like(key_bias[:slots])]),
        mv=torch.cat([mv, -of_all_heads], 1),
        value_bias=value_bias + mv.sum(1),
    )
