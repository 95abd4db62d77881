"""A block of attention and an MLP, as docs/formats.md defines it."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from .attention import attention_for
from .config import Block

ACTIVATIONS = {
    "none": nn.Identity,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "hardswish": nn.Hardswish,
    "silu": nn.SiLU,
}


def as_tokens(feature_map: Tensor) -> Tensor:
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2)


def as_feature_map(tokens: Tensor, grid: tuple[int, int]) -> Tensor:
    return torch.unflatten(tokens, 1, grid).permute(0, 3, 1, 2)


class TransformerBlock(nn.Module):
    """Takes tokens [B, N, C] or a feature map [B, C, H, W], and gives the same."""

    def __init__(
        self,
        spec: Block,
        channels: int,
        grid: tuple[int, int],
        norm_eps: float,
        biases: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.grid, inner, hidden = grid, spec.inner_channels, spec.mlp_channels
        self.input_norm = nn.LayerNorm(channels, norm_eps) if spec.input_norm else nn.Identity()
        self.attention_norm = nn.LayerNorm(channels, norm_eps)
        self.attention_in = nn.Linear(channels, inner) if inner else nn.Identity()
        self.attention = attention_for(spec, inner or channels, grid, biases)
        self.attention_out = nn.Linear(inner, channels) if inner else nn.Identity()
        self.mlp_norm = nn.Identity() if spec.mlp_kernel else nn.LayerNorm(channels, norm_eps)
        self.mlp_in = nn.Linear(channels, hidden)
        self.activation = ACTIVATIONS[spec.activation]()
        self.mlp_depthwise = None
        if kernel := spec.mlp_kernel:
            self.mlp_depthwise = nn.Conv2d(hidden, hidden, kernel, 1, kernel // 2, groups=hidden)
        self.mlp_out = nn.Linear(hidden, channels)

    def attend(self, x: Tensor) -> Tensor:
        y: Tensor = self.attention_out(self.attention(self.attention_in(self.attention_norm(x))))
        return y

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 4:
            return as_feature_map(self.forward(as_tokens(x)), self.grid)
        x = self.input_norm(x)
        x = x + self.attend(x)
        hidden = self.activation(self.mlp_in(self.mlp_norm(x)))
        if self.mlp_depthwise is not None:
            filtered = self.mlp_depthwise(as_feature_map(hidden, self.grid))
            hidden = self.activation(as_tokens(filtered))
        return torch.add(x, self.mlp_out(hidden))
