"""External Attention as PyTorch modules. See docs/operators.md."""

from .acceleration import accelerate
from .blocks import ResidualEA
from .functional import external_attention
from .modules import DynamicEA, ExternalAttention, HybridAttention, MultiHeadEA
from .plateau import GrowOnPlateau
from .presets import PRESETS, load_preset

__all__ = [
    "PRESETS",
    "DynamicEA",
    "ExternalAttention",
    "GrowOnPlateau",
    "HybridAttention",
    "MultiHeadEA",
    "ResidualEA",
    "accelerate",
    "external_attention",
    "load_preset",
]
