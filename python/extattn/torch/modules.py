"""The attention modules."""

from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn

from .._form import Form, Sizes, choice, count
from . import serving
from .call import Weights, check_dropout, check_form
from .functional import Counts, attend, output_type, precision_for
from .heads import with_idle_slots_as_heads
from .memory import INITS, Memory

if TYPE_CHECKING:
    from .._native import Operator

# The other options decide the shapes of the parameters, or what their values mean.
_ASSIGNABLE = ("precision", "eps", "window", "channels_first", "plain", "init", "dropout")
_SWITCHES = {"bias": "key_bias", "sa_bias": "qkv_bias", "gate": "gate_weight"}  # and what they add
_HYBRID_OPTIONS = ("sa_heads", "over", "grid", "window")
OPTIONS = frozenset((*Form._fields, *Sizes._fields, *_ASSIGNABLE, *_SWITCHES))


def is_layer_or_weight(value: object) -> bool:
    """A subclass may call one of its own `norm` or `bias`."""
    return isinstance(value, nn.Module | Tensor)


class _Attention(Memory):
    """What the modules share: the call, the gate, the options and the export."""

    channels_first = False
    dropout = 0.0
    _packed: serving.Packed | None = None
    gate_weight: nn.Parameter
    gate_bias: nn.Parameter

    def _add_gate(self) -> None:
        self.gate_weight = nn.Parameter(torch.empty(self.sizes.channels))
        self.gate_bias = nn.Parameter(torch.empty(1))

    def _reset_gate(self) -> None:
        nn.init.normal_(self.gate_weight, std=len(self.gate_weight) ** -0.5)
        nn.init.zeros_(self.gate_bias)

    def _weights(self) -> tuple[Any, ...]:
        """In the order of Weights."""
        return self.mk, self.value_memory(), self.key_bias, self.value_bias

    def _counts_idle_slots(self) -> bool:
        return False

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        active_slots: Counts = None,
        return_attention: bool = False,
        return_used_slots: bool = False,
    ) -> Any:
        """y, or a tuple of y and what else is asked for. mask [B, N] is true for live tokens."""
        # A subclass may have a layer of that name.
        dropout = self.dropout if self.training and isinstance(self.dropout, Real) else 0.0
        has_options = dropout or return_attention or return_used_slots or active_slots is not None
        if not has_options and serving.is_plain_call(x, mask):
            y = self._serve(x, mask)
            if y is not None:
                return y
        return attend(
            self.form,
            self._weights(),
            x,
            mask,
            active_slots,
            self.channels_first,
            return_attention,
            return_used_slots,
            self._counts_idle_slots(),
            float(dropout),
        )

    def _serve(self, x: Tensor, mask: Tensor | None) -> Tensor | None:
        """None for whatever is unusual or wrong, which the general way then serves or explains."""
        if self.channels_first and (x.ndim < 3 or x.stride(1) == 1):
            return None
        dtype = output_type(x)
        precision = self.form.precision or precision_for(x, dtype)
        parameters = [each for each in self._parameters.values() if each is not None]
        try:
            packed = self._packed
            if packed is None or not packed.is_current(precision, parameters):
                if not self._can_stay_packed(parameters):
                    return None
                form = self.form._replace(precision=precision)
                packed = vars(self)["_packed"] = serving.Packed(form, parameters, self._weights)
            return packed(x, mask, self.channels_first, dtype)
        except (BufferError, ImportError, IndexError, RuntimeError, TypeError, ValueError):
            return None

    def _can_stay_packed(self, parameters: list[nn.Parameter]) -> bool:
        """Whether the output depends on nothing but those. Pruning, for one, makes it do so."""
        return (
            type(self).__module__ == __name__
            and all(type(each) is nn.Parameter and each.is_contiguous() for each in parameters)
            and not any(isinstance(vars(self).get(name), Tensor) for name in Weights._fields)
            and not self._buffers.keys() & set(Weights._fields)
            and not self._counts_idle_slots()
            and not (self.channels_first and self.form.sa_heads is not None)
        )

    def operator_arguments(self) -> dict[str, Any]:
        """The options, and f32 copies of the weights, for an operator that gives this output."""
        form, weights = self.form, Weights(*self._weights())
        if self._counts_idle_slots():
            form, weights = with_idle_slots_as_heads(form, weights)
        arguments = form._replace(precision=form.precision or "f32")._asdict()
        if form.sa_heads is None:
            arguments = {name: v for name, v in arguments.items() if name not in _HYBRID_OPTIONS}
        for name, weight in weights._asdict().items():
            if weight is not None:
                arguments[name] = weight.detach().to("cpu", torch.float32).numpy().copy()
        return arguments

    def to_operator(self, **options: Any) -> "Operator":
        """A NumPy operator with today's weights. The options, such as `threads`, are its own."""
        from .. import ExternalAttention, HybridAttention

        kind = ExternalAttention if self.form.sa_heads is None else HybridAttention
        return kind(**self.operator_arguments() | options)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name in Form._fields:
                return getattr(self.form, name)
            if name in Sizes._fields:
                return getattr(self.sizes, name)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "training":
            vars(self).pop("_packed", None)
        if name not in OPTIONS or is_layer_or_weight(value) or "form" not in vars(self):
            super().__setattr__(name, value)
        elif name == "dropout":
            check_dropout(value)
            super().__setattr__(name, value)
        elif name not in _ASSIGNABLE or (name == "window" and self.form.sa_heads is None):
            weight = _SWITCHES.get(name)
            now = getattr(self, weight, None) is not None if weight else getattr(self, name)
            if value != now:
                raise AttributeError(f"{name} cannot be assigned: build a new module with it")
        elif name in Form._fields:
            form = self.form._replace(**{name: value})
            form.options()
            check_form(form, self.sizes)
            self.form = form
        else:
            choice(name, value, INITS if name == "init" else (False, True))
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_packed"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 0.2.0 stored an option that was assigned, and ignored it.
        super().__setstate__({name: v for name, v in state.items() if name not in Form._fields})


class ExternalAttention(_Attention):
    """Maps [B, N, D] to [B, N, Dout], or with channels_first [B, D, ...] to [B, Dout, ...].

    Under a norm whose output would shrink with N, the attention is multiplied by the number of
    live tokens, and only 1/S of mv's mean over the slots is kept. `plain` turns both off.
    """

    def __init__(
        self,
        channels: int,
        slots: int = 64,
        *,
        norm: str = "l2_softmax",
        heads: int = 1,
        head_mode: str = "full",
        eps: float = 1e-9,
        bias: bool = False,
        out_channels: int | None = None,
        channels_first: bool = False,
        init: str = "normal",
        plain: bool = False,
        precision: str | None = None,
        dropout: float = 0.0,
    ) -> None:
        sizes = Sizes(channels, slots, channels if out_channels is None else out_channels)
        super().__init__(Form(norm, heads, head_mode, eps, precision), sizes, bias, init, plain)
        self.channels_first, self.dropout = channels_first, dropout
        Memory.reset_parameters(self)


class MultiHeadEA(ExternalAttention):
    """ExternalAttention with eight heads by default, each of `slots` slots."""

    def __init__(self, channels: int, slots: int = 64, heads: int = 8, **options: Any) -> None:
        super().__init__(channels, slots, heads=heads, **options)


class DynamicEA(ExternalAttention):
    """ExternalAttention with a gate, which picks each sample's slot count from its mean token."""

    def __init__(self, channels: int, slots: int = 64, **options: Any) -> None:
        super().__init__(channels, slots, **options)
        self._add_gate()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._reset_gate()

    def _weights(self) -> tuple[Any, ...]:
        return *super()._weights(), self.gate_weight, self.gate_bias

    def _counts_idle_slots(self) -> bool:
        return not self.plain


class HybridAttention(_Attention):
    """EA(low) + SA(x - low), where low is the mean of each value of x and its neighbours.

    EA's options are those of ExternalAttention, and `gate` adds DynamicEA's gate, which reads low.
    With a mask, each sample gives what its live tokens would give alone.
    """

    def __init__(
        self,
        channels: int,
        slots: int = 64,
        *,
        sa_heads: int,
        over: str = "tokens",
        grid: tuple[int, int] | None = None,
        window: int | None = None,
        sa_bias: bool = False,
        norm: str = "l2_softmax",
        heads: int = 1,
        head_mode: str = "full",
        eps: float = 1e-9,
        bias: bool = False,
        gate: bool = False,
        channels_first: bool = False,
        init: str = "normal",
        plain: bool = False,
        precision: str | None = None,
        dropout: float = 0.0,
    ) -> None:
        grid = grid and cast(tuple[int, int], tuple(grid))  # a list could not be a cache's key
        self_attention = count("sa_heads", sa_heads), over, grid, window
        form = Form(norm, heads, head_mode, eps, precision, *self_attention)
        super().__init__(form, Sizes(channels, slots, channels), bias, init, plain)
        self.channels_first, self.dropout = channels_first, dropout
        self.qkv = nn.Parameter(torch.empty(3 * channels, channels))
        self.out = nn.Parameter(torch.empty(channels, channels))
        self.qkv_bias = nn.Parameter(torch.empty(3 * channels)) if sa_bias else None
        self.out_bias = nn.Parameter(torch.empty(channels)) if sa_bias else None
        self.register_parameter("gate_weight", None)
        self.register_parameter("gate_bias", None)
        if gate:
            self._add_gate()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weight, bias in ((self.qkv, self.qkv_bias), (self.out, self.out_bias)):
            nn.init.normal_(weight, std=len(self.out) ** -0.5)
            if bias is not None:
                nn.init.zeros_(bias)
        if self.gate_weight is not None:
            self._reset_gate()

    def _weights(self) -> tuple[Any, ...]:
        projections = self.qkv, self.out, self.qkv_bias, self.out_bias
        return *super()._weights(), self.gate_weight, self.gate_bias, *projections

    def _counts_idle_slots(self) -> bool:
        return self.gate_weight is not None and not self.plain

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name in ("gate_weight", "gate_bias"):  # which 0.2.0's hybrid lacked
            state["_parameters"].setdefault(name, None)
        super().__setstate__(state)
