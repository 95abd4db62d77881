"""Times each workload in every library, checks the results, and prints a Markdown table."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

import extattn
import reference
from extattn.report import origin
from extattn.report.files import write_text

from . import in_numpy, in_torch, memory, summary
from .cases import Case, make_case, sizes_of
from .options import add_common_arguments, chosen_shapes
from .plain import Plain
from .runner import PRECISIONS, Runner, keep_freed_memory, time_bursts
from .summary import Timing

# A peer's narrow types are held only to computing the same thing, overall.
PEER_TOLERANCE = 0.1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__, allow_abbrev=False)
    add_common_arguments(parser)
    parser.add_argument(
        "--avx2", action="store_true", help="hide later instructions from all libraries"
    )
    return parser.parse_args()


def runners_for(case: Case, options: argparse.Namespace) -> Iterator[Runner]:
    # The C++ compiler that torch.compile starts cannot run with instructions hidden.
    yield from in_torch.peers(case, options.device, not (options.no_compile or options.avx2))
    if options.device == "cpu":
        from . import in_onnx  # late, since a GPU's run needs neither library

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            in_onnx.export(Plain(case), case.inputs, path)
            yield from in_onnx.onnx_runtime(path, case.inputs, options.threads)
            yield from in_onnx.open_vino(path, case.inputs, options.threads)
        for precision in PRECISIONS:
            yield in_numpy.ours(case, precision, options.threads)
    for precision in PRECISIONS if options.device == "cpu" else PRECISIONS[:2]:
        yield in_torch.ours(case, options.device, precision)


def checked_error(case: Case, runner: Runner) -> float:
    got, want, mask = case.compare(np.asarray(torch.as_tensor(runner.call()).cpu().float()))
    error = reference.error(got, want, mask)
    if runner.is_ours or runner.precision == "f32":
        is_right = error <= reference.TOLERANCE[runner.precision]
    else:
        is_right = bool(np.linalg.norm(got - want) <= PEER_TOLERANCE * np.linalg.norm(want))
    if not is_right:
        sys.exit(f"{runner.name} is wrong on {case.name}: its error is {error:.2g}")
    return error


def measure(case: Case, options: argparse.Namespace) -> list[Timing]:
    runners = list(runners_for(case, options))
    if options.device == "cuda":
        runners += [in_torch.in_a_graph(each) for each in runners if each.precision == "f32"]
    errors = {runner.name: checked_error(case, runner) for runner in runners}
    times = time_bursts(runners, options.seconds, in_torch.waiter(options.device))
    medians = {name: statistics.median(bursts) for name, bursts in times.items()}
    return [
        Timing(case.name, r.library, r.precision, medians[r.name], errors[r.name], times[r.name])
        for r in runners
    ]


def describe_machine(options: argparse.Namespace) -> dict[str, object]:
    if options.device == "cuda":
        hardware, peers = torch.cuda.get_device_name(), ["torch"]
    else:
        hardware, peers = origin.cpu(), ["torch", "onnxruntime", "openvino"]
        hardware += " held to AVX2" if options.avx2 else ""
    versions = {"extattn": extattn.__version__} | {name: metadata.version(name) for name in peers}
    settings = {key: getattr(options, key) for key in ("device", "threads", "batch_factor")}
    return {"format": 1, **origin.context(hardware), "versions": versions, **settings}


def main() -> None:
    options = parse_arguments()
    shapes = chosen_shapes(options)
    keep_freed_memory()
    torch.set_grad_enabled(False)
    torch.set_num_threads(options.threads)

    measured: list[Timing] = []
    external, multiply_adds = [], {}
    for shape in shapes:
        case = make_case(shape, options.batch_factor)
        timings = measure(case, options)
        if not measured:
            print(summary.heading(timings))
        print(summary.row(timings), flush=True)
        measured += timings
        multiply_adds[case.name] = case.multiply_adds()
        if not case.is_hybrid:
            external.append(timings)
    means = summary.geometric_means(external)
    print(
        "\nGeometric means without the hybrids:",
        ", ".join(f"{k} {v:.2f}" for k, v in means.items()),
    )

    extra_bytes = {}
    longest = max(shapes, key=lambda shape: int(shape["N"]))
    if options.device == "cpu" and not (options.only or options.workloads or options.avx2):
        from . import classifier

        timings = classifier.measure(options.threads, options.seconds)
        print(f"\n{summary.heading(timings)}\n{summary.row(timings)}\n")
        measured += timings
        extra_bytes = memory.extra_bytes(longest)
        print("Extra MB at the largest N:", {k: round(v / 1e6, 2) for k, v in extra_bytes.items()})

    if options.json:
        results = describe_machine(options) | {
            "multiply_adds": multiply_adds,
            "shapes": {shape["name"]: sizes_of(shape, options.batch_factor) for shape in shapes},
            "timings": [timing._asdict() for timing in measured],
            "geometric_means": means,
            "extra_bytes": extra_bytes,
            "extra_bytes_workload": longest["name"],
        }
        write_text(options.json, json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
