"""ONNX Runtime and OpenVINO, which both read the model that PyTorch exports."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.shape_inference import quant_pre_process

from .cases import aligned
from .runner import Runner

Inputs = Sequence[NDArray[Any]]


def export(module: torch.nn.Module, inputs: Inputs, path: Path) -> None:
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        arguments = tuple(map(torch.from_numpy, inputs))
        torch.onnx.export(module, arguments, path, external_data=False)


def _onnx_runtime(path: Path, precision: str, inputs: Inputs, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for described, values in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(described.name, values)
    (output,) = session.get_outputs()
    y = aligned(np.zeros(output.shape))
    binding.bind_output(output.name, "cpu", 0, np.float32, y.shape, y.ctypes.data)

    def call() -> NDArray[np.float32]:
        session.run_with_iobinding(binding)
        return y

    return Runner("onnxruntime", precision, call)


def onnx_runtime(
    path: Path, inputs: Inputs, threads: int, *, quantises: bool = True
) -> Iterator[Runner]:
    yield _onnx_runtime(path, "f32", inputs, threads)
    if not quantises:
        return
    prepared, quantised = path.with_stem("prepared"), path.with_stem("quantised")
    quant_pre_process(path, prepared, skip_symbolic_shape=True)
    quantize_dynamic(prepared, quantised, ["MatMul"], weight_type=QuantType.QInt8)
    yield _onnx_runtime(quantised, "int8", inputs, threads)


def _open_vino(model: Any, precision: str, hint: str, inputs: Inputs, threads: int) -> Runner:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": hint,
        "INFERENCE_NUM_THREADS": threads,
    }
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    for index, values in enumerate(inputs):
        request.set_input_tensor(index, openvino.Tensor(values, shared_memory=True))
    y = aligned(np.zeros(list(compiled.output().shape)))
    request.set_output_tensor(openvino.Tensor(y, shared_memory=True))

    def call() -> NDArray[np.float32]:
        request.infer(share_inputs=True, share_outputs=True)
        return y

    return Runner("openvino", precision, call)


def _float_precisions() -> tuple[str, ...]:
    """The last is OpenVINO's default."""
    has_bf16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ("f32", "bf16") if has_bf16 else ("f32",)


def open_vino(path: Path, inputs: Inputs, threads: int) -> Iterator[Runner]:
    for precision in _float_precisions():
        yield _open_vino(path, precision, precision, inputs, threads)


def calibrated_open_vino(path: Path, inputs: Inputs, threads: int) -> Runner:
    """NNCF's int8. It is calibrated on the one input, which changes its accuracy but no time."""
    import nncf  # late, since only whole models need it

    with contextlib.redirect_stdout(io.StringIO()):
        model = nncf.quantize(openvino.Core().read_model(path), nncf.Dataset(inputs), subset_size=1)
    return _open_vino(model, "int8", _float_precisions()[-1], inputs, threads)
