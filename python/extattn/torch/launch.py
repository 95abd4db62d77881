"""Hands tensors to the compiled extension. Each call brings the weights."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .._form import Form, Sizes
from .call import Call
from .threads import Team, team

if TYPE_CHECKING:
    from .._native import Operator


class RefusedError(ValueError):
    """There is no extension, or the call is wrong or past one of its limits."""


@functools.lru_cache(maxsize=256)
def operator_for(
    form: Form, mk: torch.Size, mv: torch.Size, threads: Team, gpu: int | None
) -> tuple["Operator", Sizes] | None:
    """None if there is no extension, or it refuses this device, precision or size."""
    try:
        from .._operators import weightless

        target = None if gpu is None else "cuda"
        return weightless(form, mk, mv, threads[0], target, gpu, threads[1]), form.sizes(mk, mv)
    except (ImportError, ValueError):
        return None


def operator_of(form: Form, x: Tensor, mk: torch.Size, mv: torch.Size) -> tuple["Operator", Sizes]:
    threads, gpu = ((1, 0), x.get_device()) if x.is_cuda else (team(), None)
    # ROCm's devices are called "cuda" too.
    if (x.is_cuda and torch.version.hip) or not (found := operator_for(form, mk, mv, threads, gpu)):
        raise RefusedError
    return found


def empty_outputs(form: Form, sizes: Sizes, call: Call) -> list[Tensor]:
    x, (batch, rows, columns) = call.x, call.x.shape
    if call.channels_first:
        tokens, rows = columns, sizes.out_channels
    else:
        tokens, columns = rows, sizes.out_channels
    outputs = [x.new_empty(batch, rows, columns, dtype=call.dtype)]
    if call.return_attention:
        outputs.append(x.new_empty(batch, tokens, form.heads, sizes.slots, dtype=torch.float32))
    if call.return_used_slots:
        outputs.append(x.new_empty(batch, dtype=torch.int64))
    return outputs


def empty_logsumexp(form: Form, sizes: Sizes, x: Tensor) -> Tensor:
    return x.new_empty(x.shape[0], form.heads, sizes.slots, dtype=torch.float32)


def empty_gradients(call: Call, wanted: Sequence[bool]) -> list[Tensor]:
    """Those that are wanted, of x and of the weights."""
    inputs = enumerate(zip((call.x, *call.weights), wanted, strict=True))
    return [
        _dense_like(each, torch.float32 if place else each.dtype)
        for place, (each, wants) in inputs
        if wants
    ]


def _dense_like(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    # Parsing the options takes longer than the allocation.
    if tensor.dtype is dtype and tensor.is_contiguous():
        return torch.empty_like(tensor)
    return torch.empty_like(tensor, dtype=dtype, memory_format=torch.contiguous_format)


def _workspace(x: Tensor, size: int) -> object:
    """PyTorch reuses it only for later work on this stream, so it may be freed once queued."""
    return to_dlpack(x.new_empty(size, dtype=torch.uint8))


def _queue(x: Tensor) -> tuple[Any, int]:
    """On a GPU, what allocates the workspace, and the stream."""
    if not x.is_cuda:
        return None, 0
    # torch.cuda.current_stream builds an object, which takes about as long as a launch.
    return functools.partial(_workspace, x), torch._C._cuda_getCurrentRawStream(x.get_device())


def share(tensor: Tensor) -> Any:
    # to_dlpack takes parameters, and is far quicker than Tensor.__dlpack__.
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


def share_weight(weight: Tensor) -> object:
    return share((weight if weight.dtype is torch.float32 else weight.float()).contiguous())


def _inputs(call: Call, logsumexp: Tensor | None) -> tuple[object, ...]:
    mask, counts = call.mask, call.active_slots
    return (
        [None if w is None else share_weight(w) for w in call.weights],
        share(call.x),
        None if mask is None else to_dlpack(mask.contiguous()),
        None if counts is None else share(counts.contiguous()),
        call.channels_first,
        call.dropout,
        0 if call.seed is None else int(call.seed),
        None if logsumexp is None else to_dlpack(logsumexp),
    )


def forward(form: Form, call: Call, keeps_logsumexp: bool = False) -> list[Tensor]:
    """y and what else the call asks for, and last each column's logsumexp if that is kept."""
    x, (mk, mv, *_) = call.x, call.weights
    operator, sizes = operator_of(form, x, mk.shape, mv.shape)
    if call.dropout and x.is_cuda and torch.cuda.is_current_stream_capturing():
        raise RefusedError("a CUDA graph would drop the same attention weights on every replay")
    outputs = empty_outputs(form, sizes, call)
    logsumexp = empty_logsumexp(form, sizes, x) if keeps_logsumexp else None
    try:
        operator._run(
            _inputs(call, logsumexp),
            to_dlpack(outputs[0]),
            to_dlpack(outputs[1]) if call.return_attention else None,
            to_dlpack(outputs[-1]) if call.return_used_slots else None,
            *_queue(x),
        )
    except (ValueError, BufferError) as error:
        raise RefusedError(str(error)) from None
    return outputs if logsumexp is None else [*outputs, logsumexp]


def backward(
    form: Form, call: Call, logsumexp: Tensor, of_y: Tensor, wanted: Sequence[bool]
) -> list[Tensor]:
    gradients = empty_gradients(call, wanted)
    # The gradient of a sum has no strides at all, and the kernels would read it value by value.
    if 1 not in of_y.stride()[1:]:
        of_y = of_y.contiguous()
    shared = map(to_dlpack, gradients)
    places = [next(shared) if wants else None for wants in wanted]
    operator, _ = operator_of(form, call.x, call.weights[0].shape, call.weights[1].shape)
    operator._run_backward(_inputs(call, logsumexp), share(of_y), places, *_queue(call.x))
    return gradients


def split(operator: "Operator", x: Tensor) -> tuple[Tensor, Tensor]:
    """The low-pass of an f32 x, and the rest."""
    low, high = x.new_empty(x.shape), x.new_empty(x.shape)
    operator._split(share(x.contiguous()), to_dlpack(low), to_dlpack(high), _queue(x)[1])
    return low, high
