"""The kernels as the custom op extattn::attention. Each call brings the weights."""

import functools
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .._form import Form, Sizes
from . import formulas, modes
from .call import Call, check

if TYPE_CHECKING:
    from .._native import Operator

# Any other subclass may keep its values elsewhere, or give operations its own meaning.
_ORDINARY = (Tensor, nn.Parameter, FakeTensor, FunctionalTensor)

# Its arguments are a Call's, then a Form's. New ones need defaults, for the sake of saved programs.
torch.library.define(
    "extattn::attention",
    "(Tensor x, Tensor?[] weights, Tensor? mask, Tensor? active_slots, bool channels_first, "
    "bool return_attention, bool return_used_slots, str norm, int heads, str head_mode, "
    "float eps, str precision, int? sa_heads, str over, int[]? grid, int? window, "
    "bool scale_by_tokens=False) -> Tensor[]",
)


@functools.lru_cache(maxsize=256)
def operator_for(
    form: Form, mk: torch.Size, mv: torch.Size, threads: int, gpu: int | None
) -> tuple["Operator", Sizes] | None:
    """None if there is no extension, or it refuses this device, precision or size."""
    try:
        from .._operators import weightless

        target = None if gpu is None else "cuda"
        return weightless(form, mk, mv, threads, target, gpu), form.sizes(mk, mv)
    except (ImportError, ValueError):
        return None


def _empty_outputs(form: Form, sizes: Sizes, call: Call) -> list[Tensor]:
    x, (batch, rows, columns) = call.x, call.x.shape
    if call.channels_first:
        tokens, rows = columns, sizes.out_channels
    else:
        tokens, columns = rows, sizes.out_channels
    outputs = [x.new_empty(batch, rows, columns)]
    if call.return_attention:
        outputs.append(x.new_empty(batch, tokens, form.heads, sizes.slots))
    if call.return_used_slots:
        outputs.append(x.new_empty(batch, dtype=torch.int64))
    return outputs


def _workspace(x: Tensor, size: int) -> object:
    """PyTorch reuses it only for later work on this stream, so it may be freed once queued."""
    return to_dlpack(x.new_empty(size, dtype=torch.uint8))


def _share(tensor: Tensor) -> object:
    # to_dlpack takes parameters, and is far quicker than Tensor.__dlpack__.
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


def _share_weight(weight: Tensor) -> object:
    return _share((weight if weight.dtype is torch.float32 else weight.float()).contiguous())


def _launch(form: Form, call: Call) -> list[Tensor]:
    x, weights, mask, active_slots, channels_first, return_attention, return_used_slots = call
    if x.is_cuda:
        # ROCm's devices are called "cuda" too.
        if torch.version.hip:
            return _instead_of_kernels(form, call)
        threads, gpu, allocate = 1, x.get_device(), functools.partial(_workspace, x)
        # torch.cuda.current_stream builds an object, which takes about as long as a launch.
        stream = torch._C._cuda_getCurrentRawStream(gpu)
    else:
        threads, gpu, allocate, stream = torch.get_num_threads(), None, None, 0
    found = operator_for(form, weights[0].shape, weights[1].shape, threads, gpu)
    if found is None:
        return _instead_of_kernels(form, call)
    operator, sizes = found
    outputs = _empty_outputs(form, sizes, call)
    try:
        operator._run(
            [None if w is None else _share_weight(w) for w in weights],
            _share(x),
            None if mask is None else to_dlpack(mask.contiguous()),
            None if active_slots is None else _share(active_slots.contiguous()),
            channels_first,
            to_dlpack(outputs[0]),
            to_dlpack(outputs[1]) if return_attention else None,
            to_dlpack(outputs[-1]) if return_used_slots else None,
            allocate,
            stream,
        )
    except (ValueError, BufferError):
        outputs = []  # outside this clause, an error from below is not chained to the refusal
    return outputs or _instead_of_kernels(form, call)


def _instead_of_kernels(form: Form, call: Call) -> list[Tensor]:
    """In f32, as the op promises. If the call is wrong and not just past a limit, this says so."""
    with torch.autocast(call.x.device.type, enabled=False):
        return formulas.run(form, call)


def can_serve(call: Call) -> bool:
    """Whether the kernels would give all that is asked of this call."""
    x, learning = call.x, torch.is_grad_enabled()
    if x.dtype is torch.float64 or not (x.is_cpu or x.is_cuda):
        return False
    for tensor in (x, *call.weights, call.mask, call.active_slots):
        if tensor is not None and (
            (learning and tensor.requires_grad) or type(tensor) not in _ORDINARY
        ):
            return False
    return not (modes.is_transformed() or modes.is_traced() or modes.is_for_onnx())


def _regroup(arguments: tuple[Any, ...]) -> tuple[Form, Call]:
    form = Form(*arguments[len(Call._fields) :])
    grid = form.grid and (form.grid[0], form.grid[1])  # the dispatcher made it a list
    return form._replace(grid=grid), Call(*arguments[: len(Call._fields)])


def _real(*arguments: object) -> list[Tensor]:
    return _launch(*_regroup(arguments))


def _fake(*arguments: object) -> list[Tensor]:
    form, call = _regroup(arguments)
    check(form, call)
    return _empty_outputs(form, form.sizes(call.weights[0].shape, call.weights[1].shape), call)


def _differentiable(*arguments: object) -> list[Tensor]:
    """A program that was exported without gradients may be asked for them later."""
    form, call = _regroup(arguments)
    if not can_serve(call):
        return formulas.run(form, call)
    with torch._C._AutoDispatchBelowAutograd():
        outputs: list[Tensor] = torch.ops.extattn.attention(*arguments)
    return outputs


def _batched(*arguments: object) -> list[Tensor]:
    return formulas.run(*_regroup(arguments))


torch.library.impl("extattn::attention", ("cpu", "cuda"), _real)
torch.library.impl("extattn::attention", "Autograd", _differentiable)
torch.library.impl("extattn::attention", "FuncTorchBatchedDecomposition", _batched)
torch.library.register_fake("extattn::attention", _fake)


def run(form: Form, call: Call) -> list[Tensor]:
    """y, then the attention and the slots used if the call asks for them. x must be f32."""
    if modes.is_recorded() or type(call.x) is not Tensor:
        outputs: list[Tensor] = torch.ops.extattn.attention(
            call.x, list(call.weights), *call[2:], *form
        )
        return outputs
    # Nothing is watching, so the dispatcher's microseconds can be saved.
    return _launch(form, call)
