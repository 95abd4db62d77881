"""A block's attention as a module of extattn.torch, and its memory as a model file holds it."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from ..torch import ExternalAttention, HybridAttention
from ..torch.memory import Memory, centre, uncentre
from ..torch.self_attention import self_attention
from .config import Block

BIASES = ("key_bias", "value_bias", "qkv_bias", "out_bias")
_OUT_SPREAD = 0.02


class SelfAttention(nn.Module):
    """The hybrid's self-attention, alone."""

    def __init__(self, channels: int, heads: int, window: int | None) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.qkv = nn.Parameter(torch.randn(3 * channels, channels) * channels**-0.5)
        self.out = nn.Parameter(torch.empty(channels, channels))
        self.qkv_bias = nn.Parameter(torch.zeros(3 * channels))
        self.out_bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        weights = self.qkv, self.out, self.qkv_bias, self.out_bias
        return self_attention(x, weights, self.heads, self.window)


def attention_for(
    spec: Block, channels: int, grid: tuple[int, int], biases: Collection[str] = ()
) -> nn.Module:
    """Self, external or hybrid attention, with the biases that `biases` names."""
    form: dict[str, Any] = {n: getattr(spec, n) for n in ("norm", "heads", "head_mode", "eps")}
    attention: SelfAttention | ExternalAttention | HybridAttention
    if spec.attention == "self":
        attention = SelfAttention(channels, spec.sa_heads or 0, spec.window)
    elif spec.attention == "external":
        attention = ExternalAttention(channels, spec.slots or 0, bias=True, **form)
    else:
        form.update(over=spec.over, grid=grid if spec.over == "grid" else None, window=spec.window)
        attention = HybridAttention(
            channels, spec.slots or 0, sa_heads=spec.sa_heads or 0, bias=True, sa_bias=True, **form
        )
    for name in BIASES:
        if name not in biases and hasattr(attention, name):
            setattr(attention, name, None)
    if not isinstance(attention, ExternalAttention):
        nn.init.normal_(attention.out, std=_OUT_SPREAD)
    return attention


def _learnt_form(mv: Tensor, tokens: int) -> Tensor:
    return uncentre(mv.double() / tokens).to(mv.dtype)


@torch.no_grad()
def fold(memory: Memory, tokens: int) -> None:
    """Turns it to the plain formula, with the same output for that number of tokens."""
    if memory.plain:
        return
    # There and back would round, and a memory that did not learn must be saved as it was loaded.
    loaded = getattr(memory, "loaded_mv", None)
    if loaded is not None and torch.equal(memory.mv, _learnt_form(loaded, tokens)):
        memory.mv.copy_(loaded)
    else:
        memory.mv.copy_(centre(memory.mv.double()) * tokens)
    memory.plain = True


@torch.no_grad()
def unfold(memory: Memory, tokens: int) -> None:
    """Makes a plain memory ready to learn, with the same output for that number of tokens."""
    memory.plain = False
    if not memory.plain:  # under some norms it stays so
        memory.register_buffer("loaded_mv", memory.mv.clone(), persistent=False)
        memory.mv.copy_(_learnt_form(memory.mv, tokens))
