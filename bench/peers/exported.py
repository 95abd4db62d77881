"""Times a module's ONNX export beside the hand-written layer's, both in ONNX Runtime."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import extattn.torch
import reference

from .cases import Case, load_shapes, make_case
from .plain import Plain
from .runner import Runner, time_bursts


def module_for(case: Case) -> torch.nn.Module:
    """With its own default weights, so that it pays for the parametrisation."""
    channels = case.x.shape[1 if case.channels_first else 2]
    slots = case.weights[0].shape[-2]
    if case.is_hybrid:
        return extattn.torch.HybridAttention(channels, slots, **case.form)
    slots //= case.form["heads"] if case.form["head_mode"] == "full" else 1
    options: dict[str, Any] = case.form | {"channels_first": case.channels_first}
    return extattn.torch.ExternalAttention(channels, slots, **options)


def exported(name: str, module: torch.nn.Module, case: Case, options: argparse.Namespace) -> Runner:
    inputs = tuple(map(torch.from_numpy, case.inputs))
    axes = [(0, 2 if case.channels_first else 1), (0, 1)][: len(inputs)]
    shapes = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    with tempfile.TemporaryDirectory() as folder:
        path, dynamic = Path(folder, "model.onnx"), None if options.static else shapes
        torch.onnx.export(module.eval(), inputs, path, dynamic_shapes=dynamic, verbose=False)
        session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    feed = {each.name: a for each, a in zip(session.get_inputs(), case.inputs, strict=True)}
    runner = Runner(name, "f32", lambda: session.run(None, feed)[0])

    got, want = runner.call(), module(*inputs).detach().numpy()
    if np.linalg.norm(got - want) > reference.TOLERANCE["f32"] * np.linalg.norm(want):
        sys.exit(f"the export of the {name} is wrong on {case.name}")
    return runner


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/exported", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="just these workloads")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each layer and workload")
    parser.add_argument("--static", action="store_true", help="fix B and N in the export")
    options = parser.parse_args()
    print("| Workload | By hand, µs | Module, µs | Speed-up |\n| --- | ---: | ---: | ---: |")
    for shape in load_shapes(None):
        if options.only and shape["name"] not in options.only:
            continue
        case = make_case(shape, 1)
        layers = {"hand-written layer": Plain(case), "module": module_for(case)}
        runners = [exported(name, layer, case, options) for name, layer in layers.items()]
        times = time_bursts(runners, options.seconds, lambda: None)
        theirs, ours = (statistics.median(times[runner.name]) for runner in runners)
        print(f"| {case.name} | {theirs:,.0f} | {ours:,.0f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
