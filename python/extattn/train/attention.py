"""A block's attention as a module of extattn.torch, and its memory as a model file holds it."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from ..torch import ExternalAttention, HybridAttention
from ..torch.memory import Memory, centre, uncentre
from ..torch.self_attention import self_attention
from .config import Block

_BIASES = ("key_bias", "value_bias", "qkv_bias", "out_bias")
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
    for name in _BIASES:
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


# TEMPORARY
import math
from .._form import Form, Sizes
from ..torch import formulas

MEMORIES = ("mk", "mv", "key_bias", "value_bias")
_PROJECTIONS = ("qkv", "out", "qkv_bias", "out_bias")
# Each slot's weights sum to 1 over the tokens, so the output scales as 1 / N.
_SHRINKING_NORMS = ("l2_softmax", "softmax", "slot_softmax_l1")


class Attention(nn.Module):
    """Self, external or hybrid attention, with the biases that `biases` names.

    Under a shrinking norm, `mv` holds what is learnt and not the memory itself, until `fold`:
    - The memory is `gain` times as large, which keeps outputs near unit size.
    - If `centred`, its mean over the S slots moves S times more slowly. That mean adds the same to
      every token, and Adam pushes it through all the slots at once, which drowns the rest.
    """

    mk: nn.Parameter
    mv: nn.Parameter
    first_mean: Tensor

    def __init__(
        self, spec: Block, channels: int, grid: tuple[int, int], biases: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.kind = spec.attention
        self.form = Form(spec.norm, spec.heads, spec.head_mode, spec.eps)._replace(
            sa_heads=spec.sa_heads,
            over=spec.over,
            grid=grid if spec.over == "grid" else None,
            window=spec.window,
        )
        # A power of two, so that frozen memories are saved exactly as they were loaded.
        self.gain = 2.0 ** round(math.log2(math.prod(grid)))
        self.shrinks = self.kind != "self" and spec.norm in _SHRINKING_NORMS
        self.folded, self.centred = not self.shrinks, True
        self.register_buffer("first_mean", torch.zeros(()), persistent=False)

        present = MEMORIES * (self.kind != "self") + _PROJECTIONS * (self.kind != "external")
        for name, _, shape in self.form.weight_specs(Sizes(channels, spec.slots or 0, channels)):
            if name in present and name.endswith("_bias"):
                if name in biases:
                    self.register_parameter(name, nn.Parameter(torch.zeros(shape)))
            elif name in present:
                spread = 0.02 if name in ("mv", "out") else shape[-1] ** -0.5
                self.register_parameter(name, nn.Parameter(torch.randn(shape) * spread))

    def _value_memory(self) -> Tensor:
        if self.folded:
            return self.mv
        if not self.centred:
            return self.mv * self.gain
        moved = self.mv.mean(dim=-1, keepdim=True) - self.first_mean
        return (self.mv - moved * (1 - 1 / self.mv.shape[-1])) * self.gain

    def weights(self) -> formulas.Weights:
        found: dict[str, Tensor] = dict(self.named_parameters())
        if self.kind == "self":
            return formulas.Weights(**found, mk=found["qkv"][:0], mv=found["qkv"][:0])
        return formulas.Weights(**found | {"mv": self._value_memory()})

    def forward(self, x: Tensor) -> Tensor:
        if self.kind == "self":
            return self_attention(x, self.weights()[6:], self.form.sa_heads, self.form.window)
        if self.kind == "external":
            return formulas.external_attention(self.form, formulas.Call(x, self.weights()))[0]
        return formulas.hybrid_attention(self.form, formulas.Call(x, self.weights()))[0]

    def memories(self) -> list[nn.Parameter]:
        return [weight for name, weight in self.named_parameters() if name in MEMORIES]

    @torch.no_grad()
    def fold(self) -> None:
        """Makes `mv` the memory itself. The output stays the same."""
        if not self.folded:
            self.mv.copy_(self._value_memory())
            self.folded = True

    @torch.no_grad()
    def unfold(self) -> None:
        """Makes `mv` ready to learn again. The output stays the same."""
        if self.folded and self.shrinks:
            self.first_mean = self.mv.div_(self.gain).mean(dim=-1, keepdim=True)
            self.folded = False
