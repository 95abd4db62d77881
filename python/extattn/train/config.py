"""What a model file says about its network and its input. See docs/formats.md."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Convolution:
    channels: int
    stride: int = 1
    kernel: int = 3
    padding: int = 1
    activation: str = "relu"


@dataclass(frozen=True)
class Block:
    """A block without one of the branches has None for its `slots` or its `sa_heads`."""

    attention: str
    mlp_channels: int
    slots: int | None = None
    sa_heads: int | None = None
    input_norm: bool = False
    norm: str = "l2_softmax"
    heads: int = 1
    head_mode: str = "full"
    eps: float = 1e-9
    inner_channels: int | None = None
    window: int | None = None
    over: str = "tokens"
    activation: str = "gelu"
    mlp_kernel: int | None = None


@dataclass(frozen=True)
class Patches:
    """Each becomes one pixel before the stem."""

    width: int
    height: int
    pad: bool = False

    def grid(self, height: int, width: int) -> tuple[int, int]:
        whole = math.ceil if self.pad else math.floor
        return whole(height / self.height), whole(width / self.width)


@dataclass(frozen=True)
class Backbone:
    """A convolutional network, as its library builds it from the name and the arguments."""

    library: str
    name: str
    arguments: Mapping[str, Any]
    replaced: Mapping[str, tuple[Block, ...]]  # by the name of the library's block


@dataclass(frozen=True)
class Architecture:
    """The defaults are the CIFAR-10 model's. A backbone stands for the stem and the pool."""

    stem: tuple[Convolution, ...] = (
        Convolution(32),
        Convolution(64, stride=2),
        Convolution(64),
        Convolution(128, stride=2, activation="none"),
    )
    blocks: tuple[Block, ...] = (Block("hybrid", 256, slots=64, sa_heads=4),) * 4
    norm_eps: float = 1e-5
    class_token: bool = False
    pool: str = "mean"
    registers: int = 0
    pools_prefix: bool = True
    final_norm: str = "before_pool"
    scores: str = "softmax"
    patches: Patches | None = None
    backbone: Backbone | None = None

    @property
    def prefix_tokens(self) -> int:
        return self.class_token + self.registers

    @property
    def channels(self) -> int:
        return self.stem[-1].channels

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of tokens that the stem makes of an image."""
        if self.patches:
            height, width = self.patches.grid(height, width)
        for layer in self.stem:
            height, width = (
                (side + 2 * layer.padding - layer.kernel) // layer.stride + 1
                for side in (height, width)
            )
        return height, width


@dataclass(frozen=True)
class Preprocessing:
    width: int = 32
    height: int = 32
    filter: str = "bicubic"
    mean: tuple[float, ...] = (0.4914, 0.4822, 0.4465)
    std: tuple[float, ...] = (0.2470, 0.2435, 0.2616)
    shorter_side: int | None = None
    resized_width: int | None = None
    resized_height: int | None = None
    fit: str = "stretch"
    odd_margin_down: bool = False
    fill: tuple[int, ...] | None = None

    @property
    def least_decoded_side(self) -> int:
        """That a JPEG keeps if it is decoded reduced, as in the command."""
        resized = self.shorter_side, self.resized_width, self.resized_height
        return 2 * max(128, self.width, self.height, *filter(None, resized))

    def placement(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The width and height that an image is resized to, and the input's left and top in it.

        The input may reach past the image, where it is `fill`.
        """
        box = self.resized_width or self.width, self.resized_height or self.height
        if self.shorter_side:
            across, down = (
                self.shorter_side * side // min(width, height) for side in (width, height)
            )
        elif self.fit == "stretch":
            across, down = box
        else:
            ratio = (min if self.fit == "cover" else max)(width / box[0], height / box[1])
            across, down = (max(1, round(side / ratio)) for side in (width, height))
        return across, down, self._half(across - self.width), self._half(down - self.height)

    def _half(self, margin: int) -> int:
        return int(margin / 2) if margin < 0 or self.odd_margin_down else round(margin / 2)


def patch_stem(channels: int, patch: int) -> tuple[Convolution]:
    return (Convolution(channels, patch, patch, padding=0, activation="none"),)


def block_of(attention: str, mlp_channels: int, slots: int, sa_heads: int) -> Block:
    """A block that keeps whichever of the two sizes its attention has a use for."""
    return Block(
        attention,
        mlp_channels,
        slots=None if attention == "self" else slots,
        sa_heads=None if attention == "external" else sa_heads,
    )


def sa_heads_for(channels: int) -> int:
    """Heads of 64 channels, as ViTs have, or the nearest that divide the width."""
    return max(heads for heads in range(1, max(1, channels // 64) + 1) if channels % heads == 0)
