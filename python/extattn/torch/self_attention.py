"""The hybrid's self-attention, in PyTorch's own operations."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import modes

# Of queries that share their keys under a window.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 256
_MOST_PADDED_KEYS = 2**14
_MOST_UNFUSED_TOKENS = 256


def _attend(q: Tensor, k: Tensor, v: Tensor, seen: Tensor | None) -> Tensor:
    """Unlike PyTorch's fused attention, this has every derivative."""
    # Autocast would narrow them again.
    is_narrowed = q.dtype is torch.bfloat16 and q.is_cpu and torch.is_autocast_enabled("cpu")
    wide = q.dtype if is_narrowed else torch.promote_types(q.dtype, torch.float32)
    scores: Tensor = (q.to(wide) * int(q.shape[-1]) ** -0.5) @ k.to(wide).transpose(-1, -2)
    if seen is not None:
        # Finite, so that a query that sees no key gives no NaN.
        scores = scores + (~seen).to(wide) * (torch.finfo(wide).min / 4)
    return (scores.softmax(-1) @ v.to(wide)).to(v.dtype)


class _SecondDerivative(torch.autograd.Function):
    """Passes on the fused attention's output, and bypasses its backward under create_graph."""

    @staticmethod
    def forward(ctx: Any, mixed: Tensor, *inputs: Tensor | None) -> Tensor:
        ctx.save_for_backward(*inputs)
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return gradient, None, None, None, None
        q, k, v, seen = ctx.saved_tensors
        mixed = _attend(q, k, v, seen)
        return None, *torch.autograd.grad(mixed, (q, k, v), gradient, create_graph=True), None


def _is_faster_unfused(q: Tensor) -> bool:
    """On a CPU, the fused backward pass takes several times as long for short samples in bf16."""
    is_eager = q.requires_grad and not torch.compiler.is_compiling()
    return (
        is_eager and q.is_cpu and q.dtype is torch.bfloat16 and q.shape[2] <= _MOST_UNFUSED_TOKENS
    )


def _attend_globally(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """On [B, N, heads, width]."""
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    seen = None if mask is None else mask[:, None, None]
    if modes.is_transformed() or modes.is_traced() or modes.is_for_onnx() or _is_faster_unfused(q):
        return _attend(q, k, v, seen).transpose(1, 2)
    if seen is not None:
        # A sample with no live token sees all of its padding, which keeps the softmax finite.
        seen = seen | ~seen.any(3, keepdim=True)
    mixed = functional.scaled_dot_product_attention(q, k, v, seen)
    if mixed.requires_grad and not torch.compiler.is_compiling():
        mixed = _SecondDerivative.apply(mixed, q, k, v, seen)
    return mixed.transpose(1, 2)


def _attend_locally(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, window: int) -> Tensor:
    """Blocks of queries against the keys in their reach, so that the cost is linear in N."""
    tokens, block = q.shape[1], min(max(window, _SMALLEST_BLOCK), _LARGEST_BLOCK)

    def steps(count: int) -> Tensor:
        return torch.arange(count, device=q.device)

    def take(values: Tensor, places: Tensor) -> Tensor:
        taken = values.index_select(1, places.flatten().clamp(max=tokens - 1))
        return taken.reshape(values.shape[0], *places.shape, *values.shape[2:])

    # torch.export treats a size of 1 apart, so an unknown N always gets two blocks or more.
    blocks = (tokens + block - 1) // block
    blocks = blocks if type(blocks) is int else modes.at_least(blocks, 2)
    starts = steps(blocks).unsqueeze(1) * block
    queries = starts + steps(block)
    reach = block + 2 * window
    # torch.export cannot prove its guards on a second size that depends on N.
    if not torch.compiler.is_exporting() or modes.is_for_onnx() or reach > _MOST_PADDED_KEYS:
        reach = modes.at_most(tokens, reach)
    keys = (starts - window).clamp(min=0) + steps(reach)
    seen = (queries.unsqueeze(2) - keys.unsqueeze(1)).abs() <= window
    live = keys < tokens if mask is None else take(mask, keys) & (keys < tokens)
    seen = (seen & live.unsqueeze(-2)).unsqueeze(-3)
    q, k, v = (take(*pair).transpose(2, 3) for pair in ((q, queries), (k, keys), (v, keys)))
    mixed = _attend(q, k, v, seen).transpose(2, 3)
    return mixed.flatten(1, 2).index_select(1, steps(tokens))


def self_attention(
    x: Tensor,
    weights: Sequence[Any],
    heads: int,
    window: int | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The weights are qkv, out and their biases. Padding must be finite, and so is its output."""
    qkv, out, qkv_bias, out_bias = (None if w is None else w.to(x.dtype) for w in weights)
    assert qkv is not None
    assert out is not None
    (batch, tokens), channels = x.shape[:2], int(out.shape[0])
    projected = functional.linear(x, qkv, qkv_bias).split(channels, 2)  # type: ignore[no-untyped-call]
    q, k, v = (each.reshape(batch, tokens, heads, channels // heads) for each in projected)
    # A compiler's or an exporter's N stands for others too.
    is_fixed = type(tokens) is int and not torch.compiler.is_dynamo_compiling()
    if window is None or (is_fixed and window >= tokens - 1):
        mixed = _attend_globally(q, k, v, mask)
    else:
        mixed = _attend_locally(q, k, v, mask, min(window, 2**31))
    return functional.linear(mixed.reshape(batch, tokens, channels), out, out_bias)
