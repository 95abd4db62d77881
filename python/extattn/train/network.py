"""The transformer of docs/formats.md, in PyTorch."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .block import ACTIVATIONS
from .config import Architecture, Convolution, Patches, Preprocessing
from .model import Model


def _as_pixels(image: Tensor, patches: Patches) -> Tensor:
    """A channel for each colour, line and column of a patch."""
    height, width = image.shape[2:]
    rows, columns = patches.grid(height, width)
    # A negative padding cuts.
    image = functional.pad(
        image, (0, columns * patches.width - width, 0, rows * patches.height - height)
    )
    size = patches.height, patches.width
    return torch.unflatten(functional.unfold(image, size, stride=size), 2, (rows, columns))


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
        if isinstance(self.norm, nn.BatchNorm2d):
            fused = nn.utils.fuse_conv_bn_eval(self, self.norm)
            self.weight, self.bias, self.norm = fused.weight, fused.bias, nn.Identity()


class Classifier(Model):
    """A stem of convolutions, positions, blocks and a pool."""

    def __init__(
        self,
        architecture: Architecture,
        preprocessing: Preprocessing,
        labels: Sequence[str],
        names: Collection[str] = (),
    ) -> None:
        super().__init__(architecture, preprocessing, labels, names)
        patches, self.stem = architecture.patches, nn.Sequential()
        channels = 3 * patches.width * patches.height if patches else 3
        for layer in architecture.stem:
            self.stem.append(StemLayer(channels, layer))
            channels = layer.channels
        grid = architecture.grid(preprocessing.height, preprocessing.width)
        self.class_token = nn.Parameter(torch.zeros(channels)) if architecture.class_token else None
        registers = torch.zeros(architecture.registers, channels)
        self.registers = nn.Parameter(registers) if architecture.registers else None
        tokens, eps = grid[0] * grid[1] + architecture.prefix_tokens, architecture.norm_eps
        self.position = nn.Parameter(torch.randn(tokens, channels) * 0.02)
        self.token_shape = tokens, channels
        self.blocks = self._blocks_of(architecture.blocks, "blocks", channels, grid)
        has_norm = architecture.final_norm != "none"
        self.norm = nn.LayerNorm(channels, eps) if has_norm else nn.Identity()
        parts = 2 if architecture.pool == "class_and_mean" else 1
        self.head = nn.Linear(parts * channels, len(self.labels))

    def _fold(self) -> None:
        super()._fold()
        for layer in self.stem:
            assert isinstance(layer, StemLayer)
            layer.fold()

    def embed(self, pixels: Tensor) -> Tensor:
        image = (pixels - self.mean) / self.std
        if self.architecture.patches:
            image = _as_pixels(image, self.architecture.patches)
        tokens: Tensor = self.stem(image).flatten(2).transpose(1, 2)
        for learnt in (self.registers, self.class_token):
            if learnt is not None:
                tokens = torch.cat(
                    [learnt.reshape(-1, learnt.shape[-1]).expand(len(tokens), -1, -1), tokens],
                    dim=1,
                )
        return tokens + self.position

    def pool(self, tokens: Tensor) -> Tensor:
        kind, norms_first = self.architecture.pool, self.architecture.final_norm == "before_pool"
        if kind == "class":
            tokens = tokens[:, :1]
        if norms_first:
            tokens = self.norm(tokens)
        first = tokens[:, 0]
        if kind != "class" and not self.architecture.pools_prefix:
            tokens = tokens[:, self.architecture.prefix_tokens :]
        pooled = tokens.amax(dim=1) if kind == "max" else tokens.mean(dim=1)
        if kind == "mean_max":
            pooled = (pooled + tokens.amax(dim=1)) / 2
        if kind == "class_and_mean":
            pooled = torch.cat([first, pooled], dim=1)
        return pooled if norms_first else self.norm(pooled)
