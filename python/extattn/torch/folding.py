"""Folds affine layers into the memories beside them. The algebra is done in f64."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._form import Form
from .heads import as_full_heads
from .memory import uncentre
from .modules import DynamicEA, ExternalAttention


class Affine(NamedTuple):
    """x weightᵀ + bias. Split heads' memories have a first axis of heads."""

    weight: Tensor
    bias: Tensor

    @staticmethod
    def of(weight: Tensor, bias: Tensor | None = None) -> "Affine":
        weight = weight.detach().double()
        return Affine(
            weight, weight.new_zeros(weight.shape[:-1]) if bias is None else bias.detach().double()
        )

    @staticmethod
    def batch_norm(
        scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, eps: float = 1e-5
    ) -> "Affine":
        gain = scale.double() / (variance.double() + eps).sqrt()
        return Affine.of(gain.diag(), shift - gain * mean)

    def then(self, second: "Affine") -> "Affine":
        return Affine(second.weight @ self.weight, second.weight @ self.bias + second.bias)

    def module(self) -> nn.Linear:
        linear = nn.Linear(self.weight.shape[1], self.weight.shape[0], device="meta")
        linear.weight, linear.bias = _parameter(self.weight), _parameter(self.bias)
        return linear


def _parameter(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values.to(torch.float32, copy=True).contiguous())


class Memories(NamedTuple):
    form: Form
    keys: Affine
    values: Affine

    def between(self, before: Affine | None = None, after: Affine | None = None) -> "Memories":
        """The same function as before, EA, after. Its heads are full ones."""
        keys, values = self._as_full(self.keys), self._as_full(self.values)
        return Memories(
            self.form._replace(head_mode="full"),
            keys if before is None else before.then(keys),
            values if after is None else values.then(after),
        )

    def _as_full(self, memory: Affine) -> Affine:
        return Affine(*as_full_heads(self.form, *memory))

    def multiply_adds(self) -> int:
        """For each token."""
        repeats = self.form.heads if self.form.head_mode == "shared" else 1
        return repeats * (self.keys.weight.numel() + self.values.weight.numel())

    def module(self, channels_first: bool = False, gate: Affine | None = None) -> ExternalAttention:
        form, (mk, key_bias), (mv, value_bias) = self
        config = form.config(mk.shape, mv.shape)
        options: dict[str, Any] = dict(zip(form._fields[:5], form, strict=False))
        options.update(out_channels=config.out_channels, channels_first=channels_first)
        with torch.device("meta"):
            kind = ExternalAttention if gate is None else DynamicEA
            module = kind(config.channels, config.slots, **options)

        weights = {"mk": mk, "mv": uncentre(mv) if form.scale_by_tokens else mv}
        # A softmax over the tokens cancels a slot's bias, if it comes first.
        if key_bias.any() and form.norm not in ("softmax", "softmax_l1"):
            weights["key_bias"] = key_bias
        if value_bias.any():
            weights["value_bias"] = value_bias
        if gate is not None:
            weights.update(gate_weight=gate.weight.flatten(), gate_bias=gate.bias.flatten())
        for name, _, shape in config.weights:
            if name not in weights:
                continue
            if weights[name].shape != shape:
                raise ValueError(f"{name} must be {list(shape)}, not {list(weights[name].shape)}")
            setattr(module, name, _parameter(weights[name]))
        module.plain = not form.scale_by_tokens
        return module
