"""A whole model: seven blocks of EA and an MLP, on [B, 196, 256]."""

import torch
from torch import Tensor, nn

from extattn.torch import ExternalAttention

NAME = "ea-mlp-model"
CHANNELS, HEADS, SLOTS = 256, 16, 64
WIDE = 4 * CHANNELS


class _ByHand(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.keys, self.values = nn.Linear(WIDE // HEADS, SLOTS), nn.Linear(SLOTS, WIDE // HEADS)

    def forward(self, x: Tensor) -> Tensor:
        over_tokens = self.keys(x.view(*x.shape[:2], HEADS, -1).transpose(1, 2)).softmax(2)
        y: Tensor = self.values(over_tokens / (1e-9 + over_tokens.sum(3, keepdim=True)))
        return y.transpose(1, 2).flatten(2)

    def as_ours(self) -> nn.Module:
        with torch.device("meta"):  # which draws no random numbers
            ours = ExternalAttention(
                WIDE, SLOTS, norm="softmax_l1", heads=HEADS, head_mode="shared"
            )
        ours.mk, ours.key_bias = self.keys.parameters()
        ours.mv, ours.value_bias = self.values.parameters()
        return ours


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = super().forward(x)  # type: ignore[no-untyped-call]
        return x + y


def build(is_ours: bool) -> nn.Module:
    """The same seed gives the same weights either way."""

    def around(middle: nn.Module, width: int) -> nn.Module:
        up, down = nn.Linear(CHANNELS, width), nn.Linear(width, CHANNELS)
        return _Residual(nn.LayerNorm(CHANNELS), up, middle, down)

    attentions = [_ByHand() for _ in range(7)]
    blocks = [
        (around(each.as_ours() if is_ours else each, WIDE), around(nn.GELU(), 2 * CHANNELS))
        for each in attentions
    ]
    return nn.Sequential(*(part for block in blocks for part in block))
