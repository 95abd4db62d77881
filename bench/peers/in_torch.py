"""PyTorch, eager and compiled, and extattn.torch."""

import functools
from collections.abc import Iterator

import torch

import extattn.torch

from .cases import Case
from .plain import Plain
from .runner import OURS, Runner


def inputs(case: Case, device: str = "cpu") -> list[torch.Tensor]:
    return [torch.from_numpy(a).to(device) for a in case.inputs]


def peers(case: Case, device: str, with_compiled: bool) -> Iterator[Runner]:
    module, given = Plain(case).to(device), inputs(case, device)
    yield Runner("torch", "f32", functools.partial(module, *given))

    def in_bf16() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16):
            return torch.as_tensor(module(*given))

    if device == "cpu":
        yield Runner("torch", "bf16", in_bf16)
    if with_compiled:
        torch.compiler.reset()
        # Freezing is what lets Inductor pack the weights ahead of time.
        compiled = torch.compile(module, dynamic=False, options={"freezing": True})
        yield Runner("torch.compile", "f32", functools.partial(compiled, *given))


def module_for(case: Case, precision: str | None) -> torch.nn.Module:
    channels = case.x.shape[1 if case.channels_first else 2]
    slots = case.weights[0].shape[-2]
    module: torch.nn.Module
    if case.is_hybrid:
        module = extattn.torch.HybridAttention(channels, slots, precision=precision, **case.form)
    else:
        slots //= case.form["heads"] if case.form["head_mode"] == "full" else 1
        module = extattn.torch.ExternalAttention(
            channels, slots, channels_first=case.channels_first, precision=precision, **case.form
        )
    names = ("mk", "mv", "qkv", "out")
    module.load_state_dict(dict(zip(names, map(torch.from_numpy, case.weights), strict=False)))
    return module


def ours(case: Case, device: str, precision: str) -> Runner:
    call = functools.partial(module_for(case, precision).to(device), *inputs(case, device))
    return Runner(f"{OURS}.torch", precision, call)
