"""Times whole models in PyTorch, ONNX Runtime and OpenVINO, untouched and with extattn."""

import argparse
import contextlib
import functools
import io
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch
from torch import Tensor, nn

import extattn.onnx
import extattn.openvino
import extattn.torch
from extattn.onnx import command
from extattn.report.results import Figure, write
from models_by_hand import EANetBlock, ea_mlp, segmenter

from . import in_onnx, in_torch
from .runner import OURS, Runner, keep_freed_memory, time_bursts

MODELS = {
    "ea-mlp-model": (ea_mlp, (1, 196, 256)),
    "segmenter-model": (segmenter, (1, 3, 512, 512)),
    "segmenter-block-model": (EANetBlock, (1, 512, 64, 64)),
}
TOLERANCE = {"f32": 1e-4, "bf16": 0.05, "int8": 0.1}
HAS_BF16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _in_pytorch(model: nn.Module, x: Tensor) -> Iterator[Runner]:
    for precision in ("f32", "bf16") if HAS_BF16 else ("f32",):
        for library, each in (("untouched", model), (OURS, extattn.torch.accelerate(model, (x,)))):
            yield Runner(
                library, precision, functools.partial(in_torch.under_autocast, each, [x], precision)
            )
    fast = extattn.torch.accelerate(model, (x,), precision="int8")
    yield Runner(OURS, "int8", functools.partial(fast, x))


def _onnx_runtime(path: Path, x: Tensor, threads: int) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.register_custom_ops_library(extattn.onnx.library_path())
    session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: x.numpy()}
    return lambda: session.run(None, feed)[0]


def _openvino(path: Path, x: Tensor, threads: int, hint: str = "f32") -> Callable[[], Any]:
    core = openvino.Core()
    core.add_extension(extattn.openvino.extension_path())
    settings = {"INFERENCE_PRECISION_HINT": hint, "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(x.numpy(), share_inputs=True, share_outputs=True)[0]


def _contests(model: nn.Module, x: Tensor, folder: Path, threads: int) -> dict[str, list[Runner]]:
    files = {("untouched", "f32"): folder / "model.onnx"}
    in_onnx.export(model, [x.numpy()], folder / "model.onnx")
    for precision in TOLERANCE:
        files[OURS, precision] = out = folder / f"{precision}.onnx"
        with contextlib.redirect_stdout(io.StringIO()):
            command.main([str(folder / "model.onnx"), f"--out={out}", f"--precision={precision}"])
    narrow = "bf16" if HAS_BF16 else "f32"
    in_openvino = [
        Runner(*key, _openvino(path, x, threads, "f32" if key[1] == "f32" else narrow))
        for key, path in files.items()
    ]
    if HAS_BF16:
        in_openvino.append(
            Runner("untouched", "bf16", _openvino(folder / "model.onnx", x, threads, "bf16"))
        )
    return {
        "PyTorch": list(_in_pytorch(model, x)),
        "ONNX Runtime": [
            Runner(*key, _onnx_runtime(path, x, threads)) for key, path in files.items()
        ],
        "OpenVINO": in_openvino,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/deployed", description=__doc__)
    parser.add_argument("--threads", type=int, default=0, help="default: each runtime's own")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=0.5, help="for each model and setting")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_grad_enabled(False)
    torch.set_num_threads(threads := options.threads or torch.get_num_threads())

    figures = []
    for name in options.only:
        torch.manual_seed(0)
        model, x = MODELS[name][0]().eval(), torch.randn(MODELS[name][1])
        want = model(x).numpy()
        with tempfile.TemporaryDirectory() as folder:
            contests = _contests(model, x, Path(folder), options.threads)
        for runtime, runners in contests.items():
            for runner in runners:
                got = torch.as_tensor(runner.call()).float().numpy()
                if not np.linalg.norm(got - want) <= TOLERANCE[runner.precision] * np.linalg.norm(
                    want
                ):
                    sys.exit(f"{runner.name} is wrong on {name} in {runtime}")
            times = time_bursts(runners, options.seconds, lambda: None)
            medians = (f"{key} {statistics.median(each):.0f}" for key, each in times.items())
            print(f"{name} in {runtime}, µs:", ", ".join(medians), flush=True)
            what = ("time", name, "cpu")
            figures += [
                Figure(*what, "measured", times[r.name], r.library, r.precision, threads, runtime)
                for r in runners
            ]
    if options.json:
        write(options.json, figures)


if __name__ == "__main__":
    main()
