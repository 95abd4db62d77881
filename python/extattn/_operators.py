"""The operators. Construction is here, and a call goes straight to C++."""

import copyreg
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import weight
from ._form import Form, count
from ._native import targets as targets

if TYPE_CHECKING:
    from ._native import DLPack

    Weight = ArrayLike | DLPack

__version__ = _native.version()


class _Packed(_native.Operator):
    def __init__(self, form: Form, threads: int, target: str | None, **given: object) -> None:
        required = ("mk", "mv") if form.sa_heads is None else ("mk", "mv", "qkv", "out")
        arrays = {n: weight(n, w) for n, w in given.items() if w is not None or n in required}
        if "gate_bias" in arrays:
            arrays["gate_bias"] = arrays["gate_bias"].reshape(-1)
        # Packing cannot be undone, so pickle needs a copy that the caller cannot change.
        copies = {name: array.copy() for name, array in arrays.items()}
        self._recipe = form._asdict(), copies, count("threads", threads, 0), target
        self._pack(*self._recipe)

    def _pack(
        self,
        options: dict[str, Any],
        arrays: dict[str, NDArray[np.float32]],
        threads: int,
        target: str | None,
    ) -> None:
        config = Form(**options).config(arrays["mk"].shape, arrays["mv"].shape)
        weights = [arrays.get(spec.name) for spec in config.weights]
        super().__init__(config, weights, threads, target, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), vars(self)  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._pack(*self._recipe)


class ExternalAttention(_Packed):
    """y = norm(x mkᵀ + key_bias) mvᵀ + value_bias, with a packed copy of the weights.

    head_mode   mk            mv
    full        [H*S, D]      [Dout, H*S]
    split       [H, S, dh]    [H, dh, S]
    shared      [S, dh]       [dh, S]

    With gate_weight [D] and gate_bias, each sample chooses how many slots it uses.
    scale_by_tokens multiplies the attention by the sample's number of live tokens. Call it as
    op(x, *, mask, active_slots, channels_first, out, return_attention, return_used_slots).
    """

    def __init__(
        self,
        mk: "Weight",
        mv: "Weight",
        *,
        norm: str = "l2_softmax",
        heads: int = 1,
        head_mode: str = "full",
        eps: float = 1e-9,
        scale_by_tokens: bool = False,
        key_bias: "Weight | None" = None,
        value_bias: "Weight | None" = None,
        gate_weight: "Weight | None" = None,
        gate_bias: "Weight | None" = None,
        precision: str = "f32",
        threads: int = 0,
        target: str | None = None,
    ) -> None:
        super().__init__(
            Form(norm, heads, head_mode, eps, precision, scale_by_tokens=scale_by_tokens),
            threads,
            target,
            mk=mk,
            mv=mv,
            key_bias=key_bias,
            value_bias=value_bias,
            gate_weight=gate_weight,
            gate_bias=gate_bias,
        )


class HybridAttention(_Packed):
    """EA(low) + SA(x - low), where low is the mean of each value of x and its neighbours.

    The neighbours lie along "tokens", along "channels", or on a "grid" of (height, width).
    Self-attention has qkv [3D, D] and out [D, D], and reaches `window` tokens each way, or all.
    The other options are those of ExternalAttention, and a gate reads low.
    """

    def __init__(
        self,
        mk: "Weight",
        mv: "Weight",
        qkv: "Weight",
        out: "Weight",
        *,
        sa_heads: int,
        over: str = "tokens",
        grid: tuple[int, int] | None = None,
        window: int | None = None,
        norm: str = "l2_softmax",
        heads: int = 1,
        head_mode: str = "full",
        eps: float = 1e-9,
        scale_by_tokens: bool = False,
        key_bias: "Weight | None" = None,
        value_bias: "Weight | None" = None,
        gate_weight: "Weight | None" = None,
        gate_bias: "Weight | None" = None,
        qkv_bias: "Weight | None" = None,
        out_bias: "Weight | None" = None,
        precision: str = "f32",
        threads: int = 0,
        target: str | None = None,
    ) -> None:
        self_attention = count("sa_heads", sa_heads), over, grid, window
        super().__init__(
            Form(norm, heads, head_mode, eps, precision, *self_attention, scale_by_tokens),
            threads,
            target,
            mk=mk,
            mv=mv,
            key_bias=key_bias,
            value_bias=value_bias,
            gate_weight=gate_weight,
            gate_bias=gate_bias,
            qkv=qkv,
            out=out,
            qkv_bias=qkv_bias,
            out_bias=out_bias,
        )


@functools.lru_cache(maxsize=256)
def weightless(
    form: Form,
    mk: tuple[int, ...],
    mv: tuple[int, ...],
    threads: int,
    target: str | None,
    gpu: int | None,
    openmp: int = 0,
) -> _native.Operator:
    """An operator for memories of these shapes, which each call brings."""
    return _native.Operator(
        form.config(mk, mv), None, count("threads", threads, 0), target, gpu, openmp
    )


def external_attention(
    x: "DLPack",
    mk: "Weight",
    mv: "Weight",
    *,
    norm: str = "l2_softmax",
    heads: int = 1,
    head_mode: str = "full",
    eps: float = 1e-9,
    scale_by_tokens: bool = False,
    key_bias: "Weight | None" = None,
    value_bias: "Weight | None" = None,
    mask: "DLPack | None" = None,
    active_slots: "DLPack | Sequence[int] | int | None" = None,
    channels_first: bool = False,
    out: "DLPack | None" = None,
    return_attention: bool = False,
    return_used_slots: bool = False,
    precision: str = "f32",
    threads: int = 0,
    target: str | None = None,
) -> Any:
    """ExternalAttention with memories that arrive with the call.

    Give mk and mv a first axis of B for one pair per sample.
    """
    keys, values = weight("mk", mk), weight("mv", mv)
    weights = [
        keys,
        values,
        None if key_bias is None else weight("key_bias", key_bias),
        None if value_bias is None else weight("value_bias", value_bias),
    ]
    form = Form(norm, heads, head_mode, eps, precision, scale_by_tokens=scale_by_tokens)
    return weightless(form, keys.shape, values.shape, threads, target, None)._call_with(
        weights, x, mask, active_slots, channels_first, out, return_attention, return_used_slots
    )
