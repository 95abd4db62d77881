"""The classifier in PyTorch: a convolution stem, hybrid blocks, a mean pool and a linear head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import Architecture, Block, Convolution, Preprocessing

ACTIVATIONS = {"none": nn.Identity, "relu": nn.ReLU, "gelu": nn.GELU}


class StemLayer(nn.Conv2d):
    """A convolution, a BatchNorm until it is folded, and an activation."""

    def __init__(self, in_channels: int, spec: Convolution) -> None:
        super().__init__(in_channels, spec.channels, spec.kernel, spec.stride, spec.padding)
        self.norm: nn.Module = nn.BatchNorm2d(spec.channels)
        self.activation = ACTIVATIONS[spec.activation]()

    def forward(self, input: Tensor) -> Tensor:
        activated: Tensor = self.activation(self.norm(super().forward(input)))
        return activated

    def fold(self) -> None:
        fused = nn.utils.fuse_conv_bn_eval(self, self.norm)  # type: ignore[arg-type]
        self.weight, self.bias, self.norm = fused.weight, fused.bias, nn.Identity()


class HybridAttention(nn.Module):
    """External Attention on the low-passed tokens plus self-attention on the remainder."""

    def __init__(self, channels: int, tokens: int, spec: Block) -> None:
        super().__init__()
        self.heads = spec.sa_heads
        # Each slot's weights sum to 1 over the tokens. The gain keeps outputs near unit size.
        self.gain = float(tokens)
        self.mk = nn.Parameter(torch.randn(spec.slots, channels) * channels**-0.5)
        self.mv = nn.Parameter(torch.randn(channels, spec.slots) * 0.02)
        self.qkv = nn.Parameter(torch.randn(3 * channels, channels) * channels**-0.5)
        self.out = nn.Parameter(torch.randn(channels, channels) * 0.02)

    def forward(self, x: Tensor) -> Tensor:
        padded = functional.pad(x, (0, 0, 1, 1))
        low = (padded[:, :-2] + x + padded[:, 2:]) / 3
        weights = functional.normalize(functional.linear(low, self.mk), dim=2).softmax(dim=1)
        projected = torch.unflatten(functional.linear(x - low, self.qkv), 2, (3, self.heads, -1))
        q, k, v = projected.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return functional.linear(weights * self.gain, self.mv) + functional.linear(mixed, self.out)

    def fold(self) -> None:
        self.mv, self.gain = nn.Parameter(self.mv * self.gain), 1.0


class HybridBlock(nn.Module):
    def __init__(self, channels: int, tokens: int, spec: Block, norm_eps: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(channels, norm_eps)
        self.attention = HybridAttention(channels, tokens, spec)
        self.mlp_norm = nn.LayerNorm(channels, norm_eps)
        self.mlp_in = nn.Linear(channels, spec.mlp_channels)
        self.mlp_out = nn.Linear(spec.mlp_channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.add(x, self.attention(self.attention_norm(x)))
        return torch.add(x, self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x)))))


class Classifier(nn.Module):
    """Maps pixels [B, 3, H, W] in 0..1 to logits."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, architecture: Architecture, preprocessing: Preprocessing, labels: Sequence[str]
    ) -> None:
        super().__init__()
        self.architecture, self.preprocessing, self.labels = architecture, preprocessing, labels
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

        channels, sides = 3, [preprocessing.height, preprocessing.width]
        self.stem = nn.Sequential()
        for spec in architecture.stem:
            self.stem.append(StemLayer(channels, spec))
            channels = spec.channels
            sides = [(side + 2 * spec.padding - spec.kernel) // spec.stride + 1 for side in sides]
        tokens, eps = sides[0] * sides[1], architecture.norm_eps
        self.position = nn.Parameter(torch.randn(tokens, channels) * 0.02)
        self.blocks = nn.Sequential(
            *(HybridBlock(channels, tokens, block, eps) for block in architecture.blocks)
        )
        self.norm = nn.LayerNorm(channels, eps)
        self.head = nn.Linear(channels, len(labels))

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.stem((pixels - self.mean) / self.std).flatten(2).transpose(1, 2)
        logits: Tensor = self.head(self.norm(self.blocks(tokens + self.position)).mean(dim=1))
        return logits

    @torch.no_grad()
    def fold(self) -> None:
        """Fold what only training needs into the weights, which gives the form that is stored."""
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, StemLayer | HybridAttention):
                module.fold()
