"""Times a forward and a backward pass beside the hand-written layer, alone and in a whole model."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from extattn.report.results import Figure, write

from . import ea_mlp, in_torch
from .cases import Case, load_shapes, make_case
from .plain import Plain
from .runner import OURS, Runner, keep_freed_memory, time_bursts

TOLERANCE = {"f32": 1e-4, "bf16": 0.1}
METHOD = "forward and backward"
Step = Callable[[], Sequence[Tensor]]


def step_of(module: nn.Module, inputs: Sequence[Tensor], precision: str) -> Step:
    """Gives the gradients of the first input and of the parameters."""
    sources = [inputs[0].requires_grad_(), *module.requires_grad_().parameters()]
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    of_y = torch.randn(inputs[0].shape, generator=torch.Generator().manual_seed(0)).to(dtype)

    def step() -> Sequence[Tensor]:
        with torch.autocast("cpu", enabled=precision == "bf16"):
            y = module(*inputs)
        return torch.autograd.grad(y, sources, of_y.to(y.dtype))

    return step


def layer_runners(case: Case, with_compiled: bool) -> Iterator[Runner]:
    modules: dict[str, nn.Module] = {"torch": Plain(case), OURS: in_torch.module_for(case, None)}
    if with_compiled:
        torch.compiler.reset()
        modules["torch.compile"] = Plain(case)
        modules["torch.compile"].compile(dynamic=False)
    for precision in TOLERANCE:
        for library, module in modules.items():
            yield Runner(library, precision, step_of(module, in_torch.inputs(case), precision))


def model_runners() -> Iterator[Runner]:
    for precision in TOLERANCE:
        for library, is_ours in (("torch", False), (OURS, True)):
            torch.manual_seed(0)
            model, x = ea_mlp.build(is_ours), torch.randn(16, 196, 256)
            yield Runner(library, precision, step_of(model, [x], precision))


def measure(name: str, runners: list[Runner], options: argparse.Namespace) -> list[Figure]:
    want = runners[0].call()[0]
    for runner in runners:
        error = float((runner.call()[0] - want).norm() / want.norm())
        if runner.is_ours and not error <= TOLERANCE[runner.precision]:
            sys.exit(f"{runner.name} is wrong on {name}: its error is {error:.2g}")
    times = time_bursts(runners, options.seconds, lambda: None)
    print(name, ", ".join(f"{k} {statistics.median(v):.0f}" for k, v in times.items()), flush=True)
    what = ("time", name, "cpu")
    return [
        Figure(*what, "measured", times[r.name], r.library, r.precision, options.threads, METHOD)
        for r in runners
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/training", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--workloads", type=Path, help="a file like bench/workloads.json")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each library and workload")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--no-model", action="store_true", help="leave out the whole model")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(options.threads)

    figures = []
    for shape in load_shapes(options.workloads):
        case = make_case(shape, 1)
        if not case.is_hybrid:
            figures += measure(
                case.name, list(layer_runners(case, not options.no_compile)), options
            )
    if not options.no_model:
        figures += measure(ea_mlp.NAME, list(model_runners()), options)
    if options.json:
        write(options.json, figures)


if __name__ == "__main__":
    main()
