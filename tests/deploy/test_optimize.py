"""python -m extattn optimize, with its result in each runtime."""

import re

import onnx
import pytest
import torch
from onnx import helper
from torch import nn

import extattn.torch as ea
import reference
from by_hand import FORMS, NEAR_MISSES, masked, tokens
from runtimes import RUNTIMES, assert_close, export, in_onnx_runtime, optimize

EXPORTERS = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
# Their groups are the batch's size, which ONNX fixes.
FIXED_SIZE = ("rtformer's cross",)


def op_types(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def assert_runs_everywhere(path, model, all_inputs):
    for name, load in RUNTIMES.items():
        run = load(path)
        for inputs in all_inputs:
            print(name, inputs[0].shape)
            assert_close(run(*inputs), model(*inputs))


@EXPORTERS
@pytest.mark.parametrize("name", FORMS)
def test_each_form_becomes_one_node(tmp_path, name, dynamo):
    build, inputs, found = FORMS[name]
    model, is_dynamic = build(), name not in FIXED_SIZE
    path, printed = optimize(export(model, inputs(2, 9), tmp_path / "m.onnx", dynamo, is_dynamic))
    assert found.removesuffix(", 1 layer") in printed
    assert op_types(path).count("ExternalAttention") == 1
    assert not {"Softmax", "Exp"} & set(op_types(path))
    sizes = [(3, 14), (1, 6)] if is_dynamic else [(2, 9)]
    assert_runs_everywhere(path, model, [inputs(*each) for each in sizes])


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("norm", reference.NORMS)
@EXPORTERS
def test_our_own_modules_are_found(tmp_path, norm, is_masked, dynamo):
    head_mode = reference.HEAD_MODES[(reference.NORMS.index(norm) + dynamo + is_masked) % 3]
    eps = 0.0 if dynamo else 1e-9
    model = ea.MultiHeadEA(12, 5, 3, norm=norm, head_mode=head_mode, bias=True, eps=eps)
    nn.init.normal_(model.value_bias)
    inputs = masked if is_masked else tokens
    path, printed = optimize(export(model, inputs(2, 9), tmp_path / "m.onnx", dynamo))
    # With no step along the slots, full heads are one head.
    is_one = (norm, head_mode) == ("softmax", "full")
    assert ("softmax, 15 slots" if is_one else f"{norm}, 3 {head_mode} heads, 5 slots") in printed
    graph = onnx.load(path).graph
    (node,) = (each for each in graph.node if each.op_type == "ExternalAttention")
    assert set(node.input[1:5]) <= {each.name for each in graph.initializer}
    assert_runs_everywhere(path, model, [inputs(3, 14)])


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_alone_gives_its_reason_and_no_file(tmp_path, name):
    build, inputs, reason = NEAR_MISSES[name]
    _, printed = optimize(export(build(), inputs(2, 9), tmp_path / "m.onnx", False), status=1)
    assert reason in printed
    assert "holds no External Attention" in printed


def test_several_forms_in_a_row_share_a_file(tmp_path):
    names = ("default", "no eps", "memory per head", "eamlp")
    model = nn.Sequential(*(FORMS[name].build() for name in names), NEAR_MISSES["one head"].build())
    path, printed = optimize(export(model, tokens(2, 9), tmp_path / "m.onnx", False))
    assert re.findall(r": (replaced|left):", printed) == ["replaced"] * 4 + ["left"]
    assert re.search(r"On \[1, 128, 12\]: \S+ ms before, \S+ ms after", printed)
    assert_runs_everywhere(path, model, [tokens(3, 5)])


@pytest.mark.parametrize("opset", [11, 13, 20])
def test_any_opset(tmp_path, opset):
    model = FORMS["eanet"].build()
    inputs = FORMS["eanet"].inputs
    path, _ = optimize(export(model, inputs(2, 5), tmp_path / "m.onnx", False, opset_version=opset))
    assert_runs_everywhere(path, model, [inputs(3, 4)])


def test_dynamic_axes_and_external_weights_survive(tmp_path):
    model = nn.Sequential(FORMS["default"].build(), nn.ReLU(), nn.Linear(12, 4000))
    old = export(model, tokens(2, 9), tmp_path / "m.onnx", external_data=True)
    path, _ = optimize(old)
    before, after = (onnx.load(each, load_external_data=False).graph for each in (old, path))
    assert (after.input, after.output) == (before.input, before.output)
    for each in tmp_path.glob("m.*"):
        each.unlink()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["fast.onnx", "fast.onnx.data"]
    assert path.stat().st_size < 4000 * 12
    assert_runs_everywhere(path, model, [tokens(3, 5)])


def test_a_model_in_float16(tmp_path):
    model, (x,) = FORMS["eamlp"].build().half(), tokens(2, 9)
    path, _ = optimize(export(model, (x.half(),), tmp_path / "m.onnx", False))
    for load in RUNTIMES.values():
        assert_close(load(path)(x.half()), model(x.half()), 1e-2)


def test_int8_is_the_nodes_own(tmp_path):
    model = FORMS["no eps"].build()
    model.mk, model.mv, x = nn.Linear(128, 64), nn.Linear(64, 128), torch.randn(1, 50, 128)
    path, _ = optimize(export(model, (x,), tmp_path / "m.onnx", False, False), "--precision=int8")
    assert_close(in_onnx_runtime(path)(x), model(x), 5e-2)
    assert helper.get_node_attr_value(onnx.load(path).graph.node[-1], "precision") == b"int8"


def test_a_model_that_takes_few_sizes_asks_for_one(tmp_path):
    model = nn.Sequential(FORMS["default"].build(), nn.Flatten(), nn.Linear(9 * 12, 2))
    path = export(model, tokens(2, 9), tmp_path / "m.onnx", False)
    assert "with --size" in optimize(path, status=1)[1]
    assert_runs_everywhere(optimize(path, "--size", "axis_1=9")[0], model, [tokens(4, 9)])


DAMAGE = {
    "empty": lambda _: b"",
    "cut short": lambda whole: whole[: len(whole) // 2],
    "text": lambda _: b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model_is_named(tmp_path, damage):
    path = export(FORMS["default"].build(), tokens(2, 9), tmp_path / "m.onnx", False)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert "m.onnx: it is not a valid ONNX model" in optimize(path, status=1)[1]
    assert [each.name for each in tmp_path.iterdir()] == ["m.onnx"]


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_damaged_external_weights_are_named(tmp_path, is_cut_short):
    model = nn.Sequential(FORMS["default"].build(), nn.ReLU(), nn.Linear(12, 4000))
    path = export(model, tokens(2, 9), tmp_path / "m.onnx", external_data=True)
    data = tmp_path / "m.onnx.data"
    data.write_bytes(data.read_bytes()[:100]) if is_cut_short else data.unlink()
    assert "Nothing was written" in optimize(path, status=1)[1]


def test_it_does_not_write_over_its_input(tmp_path):
    path = export(FORMS["default"].build(), tokens(2, 9), tmp_path / "fast.onnx", False)
    before = path.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        optimize(path)
    assert path.read_bytes() == before
