"""Speeds up both models of models_by_hand.py in PyTorch, ONNX Runtime and OpenVINO."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch

import extattn.onnx
import extattn.openvino
import extattn.torch
from models_by_hand import ea_mlp, segmenter


def run_everywhere(model: torch.nn.Module, x: torch.Tensor, folder: Path) -> None:
    fast = extattn.torch.accelerate(model, (x,), report=print)
    with torch.no_grad():
        want, outputs = model(x).numpy(), {"PyTorch": fast(x).numpy()}

    plain, optimised = folder / "model.onnx", folder / "fast.onnx"
    torch.onnx.export(model, (x,), plain, input_names=["x"], verbose=False)
    subprocess.run(
        [sys.executable, "-m", "extattn", "optimize", plain, "--out", optimised], check=True
    )

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(extattn.onnx.library_path())
    session = onnxruntime.InferenceSession(optimised, options)
    outputs["ONNX Runtime"] = session.run(None, {"x": x.numpy()})[0]

    core = openvino.Core()
    core.add_extension(extattn.openvino.extension_path())
    compiled = core.compile_model(optimised, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    outputs["OpenVINO"] = compiled(x.numpy())[0]

    for runtime, y in outputs.items():
        print(f"Error in {runtime}: {np.linalg.norm(y - want) / np.linalg.norm(want):.1e}")


if __name__ == "__main__":
    for build, shape in ((ea_mlp, (1, 196, 256)), (segmenter, (1, 3, 512, 512))):
        with tempfile.TemporaryDirectory() as name:
            run_everywhere(build().eval(), torch.randn(shape), Path(name))
