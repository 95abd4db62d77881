"""External Attention with the layers that published networks put around it."""

from typing import Any

import torch
from torch import Tensor, nn

from .._form import PRECISIONS, choice
from .folding import Affine, Memories
from .formulas import zero_padding
from .functional import external_attention
from .modules import OPTIONS, ExternalAttention, is_layer_or_weight


class _Block(nn.Module):
    """An option that is assigned to a block goes to its attention."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OPTIONS and "attention" in self._modules and not is_layer_or_weight(value):
            setattr(self.attention, name, value)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name in OPTIONS and name not in self._modules and "attention" in self._modules:
            return getattr(self.attention, name)
        return super().__getattr__(name)


class FoldedResidualEA(_Block):
    """ReLU(x + EA(x)) on NCHW: what is left of a ResidualEA."""

    def __init__(self, memories: Memories) -> None:
        super().__init__()
        self.attention = memories.module(channels_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.attention(x)).relu_()


class ResidualEA(_Block):
    """ReLU(x + BatchNorm(conv2(EA(conv1(x))))) on NCHW, with 1 x 1 convolutions, as in EANet."""

    def __init__(
        self,
        channels: int,
        slots: int = 64,
        *,
        norm: str = "softmax_l1",
        **options: Any,
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 1)
        self.attention = ExternalAttention(
            channels, slots, norm=norm, channels_first=True, **options
        )
        self.conv2 = nn.Conv2d(self.attention.sizes.out_channels, channels, 1, bias=False)
        self.batch_norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.batch_norm(self.conv2(self.attention(self.conv1(x))))).relu_()

    def folded(self) -> FoldedResidualEA:
        """A copy for serving, with the convolutions and BatchNorm folded into the memories."""
        ea, bn = self.attention, self.batch_norm
        assert bn.running_mean is not None
        assert bn.running_var is not None
        norm = Affine.batch_norm(bn.weight, bn.bias, bn.running_mean, bn.running_var, bn.eps)
        conv1, conv2 = (Affine.of(c.weight.flatten(1), c.bias) for c in (self.conv1, self.conv2))
        keys, values = Affine.of(ea.mk, ea.key_bias), Affine.of(ea.value_memory(), ea.value_bias)
        memories = Memories(ea.form, keys, values)
        return FoldedResidualEA(memories.between(conv1, conv2.then(norm))).to(ea.mk.dtype).eval()


class ProjectedEA(_Block):
    """after(EA(before(x))), where folding the two linear layers would cost more."""

    def __init__(self, before: Affine, memories: Memories, after: Affine | None) -> None:
        super().__init__()
        self.before, self.attention = before.module(), memories.module()
        self.after = None if after is None else after.module()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        y: Tensor = self.attention(self.before(zero_padding(x, mask)), mask)
        return y if self.after is None else zero_padding(self.after(y), mask)


def projected(before: Affine, memories: Memories, after: Affine | None = None) -> nn.Module:
    """after(EA(before(x))), folded or not, whichever takes fewer multiply-adds."""
    folded = memories.between(before, after)
    layers = sum(layer.weight.numel() for layer in (before, after) if layer is not None)
    if folded.multiply_adds() <= memories.multiply_adds() + layers:
        return folded.module()
    return ProjectedEA(before, memories, after)


class SkipEA(_Block):
    """q + EA(q), where q is a linear layer of x, as in EAMLP's stem."""

    def __init__(self, query: Affine, memories: Memories) -> None:
        super().__init__()
        self.query, self.attention = query.module(), memories.module()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        q = self.query(zero_padding(x, mask))
        return zero_padding(q + self.attention(q, mask), mask)


class StridedEA(_Block):
    """EA on every second row and column of NCHW, as RTFormer does when it changes width."""

    def __init__(self, memories: Memories) -> None:
        super().__init__()
        self.attention = memories.module(channels_first=True)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.attention(x[:, :, ::2, ::2])
        return y


class CrossEA(_Block):
    """RTFormer's cross branch on NCHW, with mk [B, S, D] and mv [B, D, S] in each call.

    The memories may also come as the weights of grouped convolutions, [B*S, D, 1, 1] and
    [B*D, S, 1, 1].
    """

    precision: str | None = None

    def __init__(self, norm: Affine) -> None:
        super().__init__()
        self.scale = nn.Parameter(norm.weight.diagonal().float()[:, None, None])
        self.shift = nn.Parameter(norm.bias.float()[:, None, None])

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "precision":
            choice(name, value, (*PRECISIONS, None))
        elif name in OPTIONS:
            raise AttributeError(f"{name} cannot be assigned: this block's form is fixed")
        super().__setattr__(name, value)

    def forward(self, x: Tensor, mk: Tensor, mv: Tensor) -> Tensor:
        batch, channels = x.shape[:2]
        if mk.ndim == 4:
            mk, mv = mk.reshape(batch, -1, channels), mv.reshape(batch, channels, -1)
        normed, keys = self.shift.addcmul(x, self.scale), mk * mk.shape[1] ** -0.5
        y: Tensor = external_attention(
            normed, keys, mv, norm="slot_softmax", channels_first=True, precision=self.precision
        )
        return y


class OffsetEA(_Block):
    """x + ReLU(offset(EA(x) - x)) on [B, D, N], as in TransLoc3D.

    With `local` features, x is first fused with them by a linear layer.
    """

    def __init__(self, fuse: Affine | None, attention: nn.Module, offset: Affine) -> None:
        super().__init__()
        self.fuse = None if fuse is None else fuse.module()
        self.attention, self.offset = attention, offset.module()

    def forward(self, x: Tensor, local: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        if local is None:
            points = zero_padding(x.transpose(1, 2), mask)
        elif self.fuse is None:
            raise ValueError("local must be None, since the state dict had no fuse_conv")
        else:
            points = self.fuse(zero_padding(torch.cat([x, local], 1).transpose(1, 2), mask))
        offset = self.offset(self.attention(points, mask) - points).relu_()
        return zero_padding(points + offset, mask).transpose(1, 2)
