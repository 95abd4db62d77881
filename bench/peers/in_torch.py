"""PyTorch, eager and compiled, and extattn.torch."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

import extattn.torch

from .cases import Case
from .plain import Plain
from .runner import IN_A_GRAPH, OURS, Runner


def inputs(case: Case, device: str = "cpu") -> list[torch.Tensor]:
    return [torch.from_numpy(a).to(device) for a in case.inputs]


def waiter(device: str) -> Callable[[], None]:
    return torch.cuda.synchronize if device == "cuda" else lambda: None


def under_autocast(
    module: Callable[..., Any], given: Sequence[torch.Tensor], precision: str
) -> Any:
    with torch.autocast(given[0].device.type, torch.bfloat16, enabled=precision == "bf16"):
        return module(*given)


def in_a_graph(runner: Runner) -> Runner:
    """A CUDA graph replays a call's launches, without the Python around them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        runner.call()
    with torch.cuda.graph(graph, stream=stream):
        outputs = runner.call()

    def replay() -> Any:
        graph.replay()
        return outputs

    return Runner(runner.library + IN_A_GRAPH, runner.precision, replay)


def peers(case: Case, device: str, with_compiled: bool) -> Iterator[Runner]:
    module, given = Plain(case).to(device), inputs(case, device)
    yield Runner("torch", "f32", functools.partial(module, *given))
    yield Runner("torch", "bf16", functools.partial(under_autocast, module, given, "bf16"))
    if not with_compiled:
        return
    torch.compiler.reset()
    # Freezing is what lets Inductor pack the weights ahead of time.
    compiled = torch.compile(module, dynamic=False, options={"freezing": True})
    yield Runner("torch.compile", "f32", functools.partial(compiled, *given))
    if device == "cuda":
        in_bf16 = functools.partial(under_autocast, compiled, given, "bf16")
        yield Runner("torch.compile", "bf16", in_bf16)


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
    given = inputs(case, device)
    if device == "cuda" and precision == "bf16":
        call = functools.partial(under_autocast, module_for(case, None).cuda(), given, precision)
    else:
        call = functools.partial(module_for(case, precision).to(device), *given)
    return Runner(f"{OURS}.torch", precision, call)
