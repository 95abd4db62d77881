"""A damaged model gets one message, which names the file and the cause."""

import copy
import json
import pickle
import struct

import numpy as np
import pytest

import model_files
from model_files import header_and_data, join
from paths import CAT

MODEL = model_files.FIXTURES / "version1.safetensors"
METADATA, TENSORS = model_files.read(MODEL)
HEADER, DATA = header_and_data(METADATA, TENSORS)
WHOLE = join(HEADER, DATA)


@pytest.fixture
def assert_refused(extattn, tmp_path):
    def check(data, cause):
        path = tmp_path / "damaged.safetensors"
        path.write_bytes(data)
        result = extattn("classify", CAT, "--model", path)
        assert (result.status, result.stdout) == (1, "")
        (message,) = result.stderr.splitlines()
        assert message.startswith(f"extattn: {path}: ")
        assert cause in message

    return check


DAMAGED = {
    "the file is empty": b"",
    "not a safetensors file": CAT.read_bytes(),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "pickle": pickle.dumps({"weights": [1.0] * 9}),
    "torch.save": b"PK\x03\x04" + bytes(99),
    "runs past the end of the file": WHOLE[:100],
    f"the header's length, {2**64 - 4}": struct.pack("<Q", 2**64 - 4) + WHOLE[8:],
    "may be truncated": WHOLE[:-1],
    "3 bytes of the data belong to no tensor": WHOLE + b"abc",
    "not valid JSON": join(b'{"a": ', b""),
    'the key "a" twice': join(b'{"a": 1, "a": 2}', b""),
    "nested more than 16 deep": join(b'{"a":' + b"[" * 100_000, b""),
    "more than 1000000 values": join(b'{"a":[' + b"0," * 1_000_000 + b"0]}", b""),
    "the header is longer than": join(b"{" + b" " * 2**24 + b"}", b""),
    'not an extattn model: its metadata has no "format"': join({}, b""),
    "metadata.format must be a string": join({"__metadata__": {"format": 1}}, b""),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_container(assert_refused, cause):
    assert_refused(DAMAGED[cause], cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dtype": "F31"}, 'not "F31"'),
        ({"dtype": "I32"}, "must be F32, F16 or BF16, not I32"),
        ({"shape": [11]}, "has 28 bytes, but its shape [11] needs 44"),
        ({"shape": [1, 7]}, "has the shape [1,7], but the configuration implies [7]"),
        ({"shape": [2**32, 2**32, 0]}, "overflows"),
        ({"shape": [-10]}, "must be a whole number"),
        ({"shape": [1] * 99}, "a list of 0 to 8 items"),
        ({"data_offsets": [28, 0]}, "reversed"),
        ({"data_offsets": [4, 32]}, "overlaps"),
        ({"data_offsets": [2**63, 2**63 + 28]}, "past the end"),
    ],
)
def test_a_damaged_entry(assert_refused, change, cause):
    assert_refused(join(HEADER | {"head.bias": HEADER["head.bias"] | change}, DATA), cause)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["format"], "pt", 'its format is "pt"'),
        (["format_version"], "5", 'format version is "5", but this extattn reads versions 1 to 4'),
        (["labels"], "[", "labels is not valid JSON"),
        (["labels"], ["cat"], "tensor head.weight has the shape [7,8]"),
        (["labels", 3], 7, "labels[3] must be a string, not 7"),
        (["preprocessing"], {}, 'preprocessing has no "width"'),
        (["preprocessing", "width"], 64, "tensor position has the shape"),
        (["preprocessing", "width"], 10**9, "from 1 to 4096"),
        (["preprocessing", "std", 1], 0, "preprocessing.std[1] must be above zero"),
        (["preprocessing", "filter"], "nearest", 'lanczos, box, hamming, not "nearest"'),
        (["preprocessing", "fit"], "contain", "stretch or cover where there is no fill"),
        (["preprocessing", "fill"], [0, 0, 256], "fill[2] must be a whole number from 0 to 255"),
        (["architecture", "scores"], "tanh", 'one of softmax, sigmoid, none, not "tanh"'),
        (["architecture", "registers"], 2, "tensor registers is missing"),
        (["architecture", "patches"], {"width": 99, "height": 1}, "smaller than one patch"),
        (["preprocessing", "crop"], 0.9, 'unknown key "crop"'),
        (["architecture", "stem", 0, "stride"], 0, "stem[0].stride must be"),
        (["architecture", "stem", 1, "activation"], "relu", "stem[1].activation must be none"),
        (["architecture", "blocks"], [], "has no place in the architecture"),
        (["architecture", "blocks", 1, "attention"], "linear", 'external, hybrid, not "linear"'),
        (["architecture", "blocks", 1, "attention"], "self", 'unknown key "slots"'),
        (["architecture", "blocks", 1, "inner_channels"], 8, 'unknown key "inner_channels"'),
        (["architecture", "blocks", 1, "heads"], 2, "but the configuration implies [10,8]"),
        (["architecture", "blocks", 1, "input_norm"], 1, "must be true or false, not 1"),
        (["architecture", "blocks", 1, "eps"], -1, "eps must be a number from 0"),
        (["architecture", "pool"], "class", "must be mean where there is no class token"),
        (["architecture", "stem", 0, "channels"], 2**23, "the stem makes more than"),
        (["preprocessing", "shorter_side"], 15, "from 16 to 4096"),
        (["architecture", "blocks", 1, "sa_heads"], 5, "heads (5) must divide channels (8)"),
    ],
)
def test_metadata_that_is_wrong(assert_refused, path, value, cause):
    metadata = parent = copy.deepcopy(METADATA)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    assert_refused(join(*header_and_data(metadata, TENSORS)), cause)


def test_tensors_that_are_wrong(assert_refused):
    spoilt = TENSORS | {"head.bias": np.full(7, np.nan)}
    assert_refused(join(*header_and_data(METADATA, spoilt)), "tensor head.bias holds a NaN")
    for dtype in ("F16", "BF16"):
        infinite = TENSORS | {"head.bias": np.full(7, -np.inf)}
        assert_refused(join(*header_and_data(METADATA, infinite, dtype)), "or an infinity")
    del spoilt["head.bias"]
    assert_refused(join(*header_and_data(METADATA, spoilt)), "tensor head.bias is missing")


def test_misaligned_data_is_legal(extattn, tmp_path):
    text = json.dumps(HEADER).encode()
    path = tmp_path / "odd.safetensors"
    path.write_bytes(join(text + b" " * (1 - len(text) % 2), DATA))
    result = extattn("classify", CAT, "--json", "--model", path)
    assert result.status == 0
    assert result.stdout == extattn("classify", CAT, "--json", "--model", MODEL).stdout
