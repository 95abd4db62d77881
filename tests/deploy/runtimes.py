"""Exports a module, optimises the file, and runs it in each runtime."""

import contextlib
import io
import warnings

import numpy as np
import onnxruntime
import openvino
import torch

import extattn.onnx
import extattn.openvino
from extattn.onnx import command


def export(model, inputs, path, dynamo=True, is_dynamic=True, **options):
    """Every axis but that of 12 channels is dynamic."""
    names = [f"input_{i}" for i in range(len(inputs))]
    axes = [
        {dim: f"axis_{dim}" for dim, size in enumerate(each.shape) if size != 12 and is_dynamic}
        for each in inputs
    ]
    if dynamo:
        options["dynamic_shapes"] = axes if is_dynamic else None
    else:
        options["dynamic_axes"] = dict(zip(names, axes, strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(), inputs, path, input_names=names, dynamo=dynamo, verbose=False, **options
        )
    return path


def optimize(path, *options, status=0):
    """The new file, and what the command printed."""
    out, printed = path.with_name("fast.onnx"), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        returned = command.main([str(path), "--out", str(out), *options])
    assert returned == status, printed.getvalue()
    assert out.exists() == (status == 0)
    return out, printed.getvalue()


def in_onnx_runtime(path, has_library=True, threads=0):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if has_library:
        options.register_custom_ops_library(extattn.onnx.library_path())
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(
        None, dict(zip(names, map(np.asarray, inputs), strict=True))
    )[0]


def in_openvino(path, **settings):
    core = openvino.Core()
    core.add_extension(extattn.openvino.extension_path())
    compiled = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} | settings)
    return lambda *inputs: compiled([np.asarray(each) for each in inputs])[0]


RUNTIMES = {
    "onnxruntime": in_onnx_runtime,
    "onnxruntime alone": lambda path: in_onnx_runtime(path, has_library=False),
    "openvino": in_openvino,
}


def assert_close(got, want, tolerance=1e-4):
    got, want = (torch.as_tensor(each).detach() for each in (got, want))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert (got - want).float().norm() <= tolerance * want.float().norm()
