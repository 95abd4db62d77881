"""A module's short way to the CPU's kernels, with weights that stay packed between calls."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .._form import Form
from . import launch, modes
from .threads import team


def is_plain_call(x: object, mask: object) -> bool:
    """Whether it is an eager call on a CPU, of which no gradient can be wanted."""
    return (
        not (modes.is_recorded() or torch.is_grad_enabled())
        and type(x) is Tensor
        and x.is_cpu
        and x.layout is torch.strided
        and not x.is_nested
        and (mask is None or type(mask) is Tensor)
        and not (modes.is_transformed() or modes.is_traced())
    )


class Packed:
    """Compares the parameters with a copy on each call, so it sees even a write through .data."""

    def __init__(
        self, form: Form, parameters: Sequence[Tensor], weights: Callable[[], Sequence[Any]]
    ) -> None:
        from .._native import Operator, Snapshot

        self.precision, self.threads = form.precision, team()
        self._snapshot = Snapshot([to_dlpack(each) for each in parameters])
        given = weights()
        config = form.config(given[0].shape, given[1].shape)
        shared = [None if each is None else launch.share_weight(each) for each in given]
        self._operator = Operator(config, shared, self.threads[0], None, None, self.threads[1])
        self._out_channels = config.out_channels

    def is_current(self, precision: str, parameters: Sequence[Tensor]) -> bool:
        return (
            precision == self.precision
            and team() == self.threads
            and self._snapshot.holds([to_dlpack(each) for each in parameters])
        )

    def __call__(
        self, x: Tensor, mask: Tensor | None, channels_first: bool, dtype: torch.dtype
    ) -> Tensor:
        shape = list(x.shape)
        shape[1 if channels_first else -1] = self._out_channels
        y = torch.empty(shape, dtype=dtype, device=x.device)
        self._operator(
            launch.share(x),
            mask=None if mask is None else to_dlpack(mask.contiguous()),
            channels_first=channels_first,
            out=to_dlpack(y),
        )
        return y
