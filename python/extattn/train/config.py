"""What a model file says about its network and its input. See docs/model-format.md."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Convolution:
    channels: int
    stride: int = 1
    kernel: int = 3
    padding: int = 1
    activation: str = "relu"


@dataclass(frozen=True)
class Block:
    attention: str = "hybrid"
    slots: int = 64
    sa_heads: int = 4
    mlp_channels: int = 256


@dataclass(frozen=True)
class Architecture:
    stem: tuple[Convolution, ...] = (
        Convolution(32),
        Convolution(64, stride=2),
        Convolution(64),
        Convolution(128, stride=2, activation="none"),
    )
    blocks: tuple[Block, ...] = (Block(),) * 4
    norm_eps: float = 1e-5


@dataclass(frozen=True)
class Preprocessing:
    width: int = 32
    height: int = 32
    filter: str = "bicubic"
    mean: tuple[float, ...] = (0.4914, 0.4822, 0.4465)
    std: tuple[float, ...] = (0.2470, 0.2435, 0.2616)
