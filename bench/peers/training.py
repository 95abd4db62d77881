"""Times a forward and a backward pass beside the hand-written layer, alone and in a whole model."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

import extattn.torch
from extattn.report import origin
from extattn.report.results import TRAINING, Figure, write
from extattn.train.hardware import mixed_precision
from models_by_hand import ea_mlp

from . import in_torch, trainer
from .cases import Case, make_case, sizes_of
from .options import add_common_arguments, chosen_shapes
from .plain import Plain
from .runner import OURS, Runner, keep_freed_memory, time_bursts

TOLERANCE = {"f32": 1e-4, "bf16": 0.1}
Step = Callable[[], Sequence[Tensor]]


def precisions(device: str) -> list[str]:
    """Without instructions for it, PyTorch's bf16 takes many times as long as f32."""
    return ["f32", "bf16"] if mixed_precision(torch.device(device))._enabled else ["f32"]


def step_of(module: nn.Module, inputs: Sequence[Tensor], precision: str) -> Step:
    """Gives the gradients of the first input and of the parameters."""
    x = inputs[0].detach().requires_grad_()
    sources = [x, *module.requires_grad_().parameters()]
    of_y = torch.randn(x.shape, generator=torch.Generator(x.device).manual_seed(0), device=x.device)
    of_y = of_y.bfloat16() if precision == "bf16" else of_y

    def step() -> Sequence[Tensor]:
        y = in_torch.under_autocast(module, [x, *inputs[1:]], precision)
        return torch.autograd.grad(y, sources, of_y.to(y.dtype))

    return step


def layer_runners(case: Case, options: argparse.Namespace) -> Iterator[Runner]:
    modules: dict[str, nn.Module] = {"torch": Plain(case), OURS: in_torch.module_for(case, None)}
    if not options.no_compile:
        torch.compiler.reset()
        modules["torch.compile"] = Plain(case)
        modules["torch.compile"].compile(dynamic=False)
    inputs = in_torch.inputs(case, options.device)
    for precision in precisions(options.device):
        for library, module in modules.items():
            runner = Runner(
                library, precision, step_of(module.to(options.device), inputs, precision)
            )
            yield runner
            if options.device == "cuda" and precision == "f32":
                yield in_torch.in_a_graph(runner)


def model_runners(options: argparse.Namespace) -> Iterator[Runner]:
    for precision in precisions(options.device):
        for library, is_ours in (("torch", False), (OURS, True)):
            torch.manual_seed(0)
            model = ea_mlp().to(options.device)
            x = torch.randn(16 * options.batch_factor, 196, 256, device=options.device)
            model = extattn.torch.accelerate(model, (x,)) if is_ours else model
            yield Runner(library, precision, step_of(model, [x], precision))


def measure(name: str, runners: list[Runner], options: argparse.Namespace) -> list[Figure]:
    want = runners[0].call()[0]
    for runner in runners:
        error = float((runner.call()[0] - want).norm() / want.norm())
        if runner.is_ours and not error <= TOLERANCE[runner.precision]:
            sys.exit(f"{runner.name} is wrong on {name}: its error is {error:.2g}")
    times = time_bursts(runners, options.seconds, in_torch.waiter(options.device))
    print(name, ", ".join(f"{k} {statistics.median(v):.0f}" for k, v in times.items()), flush=True)
    what = ("time", name, options.device)
    method = TRAINING + (f", {options.batch_factor}x batch" if options.batch_factor > 1 else "")
    return [
        Figure(*what, "measured", times[r.name], r.library, r.precision, options.threads, method)
        for r in runners
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/training", description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--no-model", action="store_true", help="leave out the whole models")
    parser.add_argument("--no-layers", action="store_true", help="time only the whole models")
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(options.threads)

    figures = []
    for shape in [] if options.no_layers else chosen_shapes(options):
        if "sa_heads" not in shape:
            case = make_case(shape, options.batch_factor)
            timed = measure(case.name, list(layer_runners(case, options)), options)
            sizes = sizes_of(shape, options.batch_factor)
            figures += [replace(figure, facts=sizes) for figure in timed]
    if not options.no_model:
        figures += measure("ea-mlp-model", list(model_runners(options)), options)
    if not options.no_model and options.device == "cpu":
        what = ("time", trainer.NAME, "cpu")
        setting = (precisions("cpu")[-1], options.threads, TRAINING)
        for library, times in trainer.measure().items():
            print(trainer.NAME, library, f"{statistics.median(times):.0f}", flush=True)
            figures.append(Figure(*what, "measured", times, library, *setting))
    if options.json:
        hardware = torch.cuda.get_device_name() if options.device == "cuda" else None
        write(options.json, figures, origin=origin.here(hardware))


if __name__ == "__main__":
    main()
