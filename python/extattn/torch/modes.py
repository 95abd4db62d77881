"""What PyTorch is doing with a call, besides running it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad


def is_ordinary(tensor: Tensor) -> bool:
    """Any other subclass may keep its values elsewhere, or give operations its own meaning."""
    return type(tensor) in (Tensor, nn.Parameter, FakeTensor, FunctionalTensor)


def is_recorded() -> bool:
    """Whether a compiler, an exporter or a dispatch mode sees each operation."""
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0


def is_watched(tensor: Tensor) -> bool:
    """Whether what is done to it must go through the dispatcher."""
    return is_recorded() or type(tensor) is not Tensor


def is_traced() -> bool:
    """By torch.jit.trace or the older ONNX exporter, under which sizes are tensors."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined,no-untyped-call]


def is_for_onnx() -> bool:
    # The first use of torch.onnx imports it, which an eager call should not wait for.
    return (is_recorded() or is_traced()) and torch.onnx.is_in_onnx_export()


def is_transformed() -> bool:
    """By torch.func or forward-mode AD, which follow tensors that do not require gradients."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def is_batched(gradient: Tensor) -> bool:
    """Whether it stands for many, as in a vectorised Jacobian."""
    return is_transformed() or torch._C._functorch.is_legacy_batchedtensor(gradient)


def at_least(size: Any, least: int) -> Any:
    """max for a size, which an exporter must not fix at the example's."""
    return size.clamp(min=least) if isinstance(size, Tensor) else torch.sym_max(size, least)


def at_most(size: Any, most: int) -> Any:
    return size.clamp(max=most) if isinstance(size, Tensor) else torch.sym_min(size, most)
