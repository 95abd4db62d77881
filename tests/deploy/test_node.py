"""The node as a user might write it by hand, rightly and wrongly, in both hosts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import openvino
import pytest
from onnx import helper, numpy_helper

import extattn.openvino
import reference
from runtimes import assert_close, in_onnx_runtime, in_openvino

HOSTS = pytest.mark.parametrize("load", [in_onnx_runtime, in_openvino])
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return (RANDOM.normal(size=shape) / np.sqrt(shape[-1])).astype(np.float32)


def arrays():
    return {"x": normal(2, 300, 64) * 8, "mk": normal(48, 64), "mv": normal(64, 48)}


def write(path, given, inputs=("x",), **attributes):
    """`inputs` names those of the arrays that are not constants."""
    order = ["x", "mk", "mv", "key_bias", "value_bias", "mask"]
    names = [name if name in given else "" for name in order]
    while not names[-1]:
        names.pop()

    def described(name, like):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(like.dtype), [None] * like.ndim
        )

    graph = helper.make_graph(
        [helper.make_node("ExternalAttention", names, ["y"], domain="extattn", **attributes)],
        "one node",
        [described(name, given[name]) for name in inputs],
        [described("y", given["x"])],
        [numpy_helper.from_array(a, name) for name, a in given.items() if name not in inputs],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("extattn", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path / "node.onnx")
    return path / "node.onnx"


def expected(given, **options):
    return reference.external_attention(**given, **options).astype(np.float32)


@HOSTS
def test_attributes_and_inputs_are_optional(tmp_path, load):
    given = arrays() | {"value_bias": normal(64), "mask": RANDOM.random((2, 300)) < 0.8}
    run = load(write(tmp_path, given, ("x", "mask")))
    assert_close(run(given["x"], given["mask"]), expected(given))


@HOSTS
def test_memories_that_are_inputs_may_change(tmp_path, load):
    run = load(write(tmp_path, arrays(), ("x", "mk", "mv"), norm="softmax_l1"))
    for slots in (48, 48, 5):
        given = arrays() | {"mk": normal(slots, 64), "mv": normal(64, slots)}
        assert_close(run(*given.values()), expected(given, norm="softmax_l1"))


def test_any_threads_give_the_same_bits(tmp_path):
    given = arrays()
    path = write(tmp_path, given)
    want = in_onnx_runtime(path, threads=1)(given["x"])
    run = in_onnx_runtime(path, threads=3)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(each, want) for each in pool.map(run, [given["x"]] * 20))
    for threads in (1, 2):
        assert np.array_equal(in_openvino(path, INFERENCE_NUM_THREADS=threads)(given["x"]), want)


@HOSTS
def test_a_precision_of_its_own_takes_effect(tmp_path, load):
    given = arrays()
    wide, narrow = (load(write(tmp_path, given, precision=p))(given["x"]) for p in ("f32", "int8"))
    assert not np.array_equal(wide, narrow)
    assert_close(narrow, wide, reference.TOLERANCE["int8"])


@pytest.mark.parametrize("hint", ["bf16", "f16"])
def test_openvino_may_be_asked_for_a_narrow_type(tmp_path, hint):
    given = arrays()
    run = in_openvino(write(tmp_path, given), INFERENCE_PRECISION_HINT=hint)
    assert_close(run(given["x"]), expected(given), 0.02)


def test_openvino_saves_and_reads_it(tmp_path):
    given, core = arrays(), openvino.Core()
    core.add_extension(extattn.openvino.extension_path())
    model = core.read_model(write(tmp_path, given, norm="softmax", heads=2))
    openvino.save_model(model, tmp_path / "node.xml", compress_to_fp16=False)
    want = expected(given, norm="softmax", heads=2)
    assert_close(in_openvino(tmp_path / "node.xml")(given["x"]), want)


WRONG = [
    ({}, {"norm": "sparsemax"}, "norm must be one of"),
    ({}, {"norm": 3}, None),
    ({}, {"heads": "two"}, None),
    ({}, {"heads": 0}, "heads must be at least 1"),
    ({}, {"heads": 5}, "heads must divide"),
    ({}, {"heads": 2**62, "head_mode": "shared"}, "heads must be"),
    ({}, {"head_mode": "split"}, "too few axes"),
    ({}, {"eps": -1.0}, "eps must be"),
    ({}, {"channels_first": 2}, "channels_first must be 0 or 1"),
    ({}, {"precision": "fp4"}, "precision must be one of"),
    ({"x": normal(300, 64)}, {}, "three axes"),
    ({"x": normal(2, 300, 63)}, {}, r"mk must be \[48, 63\]"),
    ({"x": np.ones((2, 300, 64), np.int32)}, {}, None),
    ({"mk": normal(48)}, {}, "too few axes"),
    ({"mk": normal(3, 48, 64)}, {}, r"mk must be \[2, 48, 64\]"),
    ({"mk": np.ones((48, 64), np.int32)}, {}, None),
    ({"mv": normal(64, 47)}, {}, r"mv must be \[64, 48\]"),
    ({"key_bias": normal(47)}, {}, r"key_bias must be \[48\]"),
    ({"mask": np.ones((2, 299), bool)}, {}, r"mask must be \[2, 300\]"),
    ({"mask": np.ones((2, 300), np.float32)}, {}, None),
]


@HOSTS
@pytest.mark.parametrize(("changed", "attributes", "message"), WRONG)
def test_a_wrong_node_gives_the_hosts_error(tmp_path, load, changed, attributes, message):
    given = arrays() | changed
    path = write(tmp_path, given, **attributes)
    with pytest.raises(Exception, match=message):
        load(path)(given["x"])
