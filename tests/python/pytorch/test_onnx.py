"""Both exporters, checked in ONNX Runtime on other sizes than the example's."""

import contextlib

import onnxruntime
import pytest
import torch

import extattn.torch as ea
from tensors import array, assert_close, randomised

pytestmark = pytest.mark.filterwarnings("ignore")

MODES = {
    "grad": contextlib.nullcontext,
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
}
LAYERS = {
    "default": lambda: ea.ExternalAttention(12, 5),
    "split": lambda: ea.MultiHeadEA(12, 5, 4, head_mode="split", norm="slot_softmax_l1", bias=True),
    "shared": lambda: ea.MultiHeadEA(12, 5, 4, head_mode="shared", norm="softmax_l1", eps=0.0),
    "gated": lambda: ea.DynamicEA(12, 9, norm="softmax", heads=2),
    "channels first": lambda: ea.MultiHeadEA(12, 5, 2, norm="softmax_l1", channels_first=True),
    "hybrid": lambda: ea.HybridAttention(12, 5, sa_heads=2, over="channels"),
    "window": lambda: ea.HybridAttention(12, 5, sa_heads=2, window=7, sa_bias=True, gate=True),
}


def inputs_for(module, batch, tokens, masked):
    x, mask = torch.randn(batch, tokens, 12), torch.rand(batch, tokens) < 0.7
    if masked:
        mask[1:2] = False
        x[~mask] = torch.nan
    x = x.mT.contiguous() if module.channels_first else x
    return {"x": x, "mask": mask} if masked else {"x": x}


def run(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return torch.from_numpy(session.run(None, {n: array(t) for n, t in inputs.items()})[0])


def check_export(path, name, masked, mode, dynamo):
    module = randomised(LAYERS[name]()).train(mode == "grad")
    example = inputs_for(module, 2, 6, masked)
    axes = {n: [0, 2 if n == "x" and module.channels_first else 1] for n in example}
    shapes = {n: dict.fromkeys(each, torch.export.Dim.DYNAMIC) for n, each in axes.items()}
    dynamic = {"dynamic_shapes": shapes} if dynamo else {"dynamic_axes": axes}
    with MODES[mode]():
        arguments = tuple(example.values())
        torch.onnx.export(module, arguments, path, input_names=[*example], dynamo=dynamo, **dynamic)
    for batch, tokens in ((2, 6), (1, 1), (3, 50)):
        inputs = inputs_for(module, batch, tokens, masked)
        got, want = run(path, inputs), module(**inputs)
        assert_close(*((y.mT if module.channels_first else y) for y in (got, want)))
        if masked:
            assert not (got.mT if module.channels_first else got)[~inputs["mask"]].any()


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("masked", "mode"), [(False, "grad"), (True, "no_grad")])
def test_the_tracing_exporter(tmp_path, name, masked, mode):
    check_export(tmp_path / "layer.onnx", name, masked, mode, dynamo=False)


@pytest.mark.parametrize(
    ("name", "masked", "mode"),
    [("default", False, "no_grad"), ("split", True, "inference"), ("window", True, "grad")],
)
def test_the_default_exporter(tmp_path, name, masked, mode):
    check_export(tmp_path / "layer.onnx", name, masked, mode, dynamo=True)


@torch.no_grad()
def test_a_program_that_holds_the_kernels(tmp_path):
    module, x = randomised(ea.ResidualEA(8, 4, norm="softmax")).eval(), torch.randn(2, 8, 3, 4)
    program = torch.export.export(module, (x,))
    torch.onnx.export(program, f=tmp_path / "block.onnx", input_names=["x"])
    assert_close(run(tmp_path / "block.onnx", {"x": x}), module(x))
