"""External Attention on NumPy arrays, or on any array that speaks DLPack. See docs/operators.md."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Classifier",
    "ExternalAttention",
    "HybridAttention",
    "Prediction",
    "__version__",
    "external_attention",
    "targets",
]

if TYPE_CHECKING:
    from ._classifier import Classifier, Prediction
    from ._operators import (
        ExternalAttention,
        HybridAttention,
        __version__,
        external_attention,
        targets,
    )
else:
    # Loaded on first use, since the training recipe runs from a checkout that was never built.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'extattn' has no attribute {name!r}")
        module = "_classifier" if name in ("Classifier", "Prediction") else "_operators"
        globals()[name] = getattr(importlib.import_module(f"extattn.{module}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
