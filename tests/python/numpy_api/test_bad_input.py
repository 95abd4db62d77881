"""Each mistake says what was expected and what was found, and writes nothing."""

import re

import numpy as np
import pytest

import extattn


def ones(*shape, dtype="f"):
    return np.ones(shape, dtype)


def refused(error, *parts):
    return pytest.raises(error, match=".*".join(map(re.escape, parts)))


EXTERNAL = {"mk": ones(4, 6), "mv": ones(6, 4)}
HYBRID = EXTERNAL | {"qkv": ones(18, 6), "out": ones(6, 6), "sa_heads": 2}


@pytest.mark.parametrize(
    ("change", "error", "parts"),
    [
        ({"mk": ones(6)}, ValueError, ["mk must be [H*S, D]", "[6]"]),
        ({"mk": ones(0, 6)}, ValueError, ["mk must be", "[0, 6]"]),
        ({"mk": ones(2, 4, 6)}, ValueError, ["mk must be", "[4, 6], not [2, 4, 6]"]),
        ({"mk": ones(4, 6, dtype="i4")}, TypeError, ["mk must hold floats", "int32"]),
        ({"mv": None}, TypeError, ["mv must hold floats"]),
        ({"mv": ones(4, 6)}, ValueError, ["mv must be [Dout, H*S]", "not [4, 6]"]),
        ({"key_bias": ones(6)}, ValueError, ["key_bias must be [H*S] = [4], not [6]"]),
        ({"value_bias": ones(4)}, ValueError, ["value_bias must be [Dout] = [6], not [4]"]),
        ({"gate_weight": ones(4)}, ValueError, ["gate_weight must be [D] = [6], not [4]"]),
        ({"heads": 3}, ValueError, ["H = 3", "[4, 6]"]),
        ({"heads": 0}, ValueError, ["heads must be at least 1", "not 0"]),
        ({"heads": 2.0}, TypeError, ["heads must be an integer", "2.0"]),
        ({"head_mode": "split"}, ValueError, ["mk must be [H, S, dh]", "[4, 6]"]),
        ({"head_mode": "mixed"}, ValueError, ["head_mode", "'shared'", "not 'mixed'"]),
        ({"norm": "l1"}, ValueError, ["norm", "'softmax_l1'", "not 'l1'"]),
        ({"eps": -1.0}, ValueError, ["eps", "-1"]),
        ({"eps": "small"}, TypeError, ["eps must be a number", "small"]),
        (
            {"precision": "f16"},
            ValueError,
            ["precision must be 'f32' or 'bf16' or 'int8', not 'f16'"],
        ),
        ({"threads": -1}, ValueError, ["threads", "not -1"]),
        ({"threads": 10**6}, ValueError, ["threads", "not 1000000"]),
        ({"target": "z80"}, ValueError, ["z80"]),
    ],
)
def test_bad_construction(change, error, parts):
    with refused(error, *parts):
        extattn.ExternalAttention(**EXTERNAL | change)


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        ({"qkv": ones(6, 18)}, ["qkv must be [3D, D] = [18, 6], not [6, 18]"]),
        ({"sa_heads": 4}, ["heads (4) must divide channels (6)"]),
        ({"sa_heads": 0}, ["sa_heads must be at least 1"]),
        ({"over": "time"}, ["over", "'grid'", "not 'time'"]),
        ({"over": "grid"}, ["grid's height", "not 0"]),
        ({"over": "grid", "grid": (4,)}, ["grid must be (height, width), not (4,)"]),
        ({"grid": (2, 2)}, ["2 x 2", "not over a grid"]),
        ({"window": -1}, ["window must be at least 0", "not -1"]),
    ],
)
def test_bad_hybrid_construction(change, parts):
    with refused(ValueError, *parts):
        extattn.HybridAttention(**HYBRID | change)


def assert_call_refused(op, change, error, parts):
    call = {"x": ones(2, 5, 6), "out": np.full((2, 5, 6), 7, "f")} | change
    before = np.array(call["out"])
    with refused(error, *parts):
        op(**call)
    np.testing.assert_array_equal(call["out"], before)


SHARED = ones(3, 5, 6)


@pytest.mark.parametrize(
    ("change", "error", "parts"),
    [
        ({"x": ones(5, 6)}, ValueError, ["x must be [B, N, D]", "not [5, 6]"]),
        ({"x": ones()}, ValueError, ["x must be [B, N, D]", "not []"]),
        ({"x": ones(2, 5, 7)}, ValueError, ["D = 6, not [2, 5, 7]"]),
        ({"x": ones(2, 6, 6, 6)}, ValueError, ["not [2, 6, 6, 6]", "channels_first=True"]),
        ({"channels_first": True}, ValueError, ["[B, D, N]", "channels_first=False"]),
        (
            {"x": ones(2, 5, 6, dtype="d")},
            TypeError,
            ["x must be float32 or 16-bit float, not float64"],
        ),
        ({"x": [[[1.0] * 6]]}, TypeError, ["x must be a float32 or 16-bit float array", "list"]),
        ({"x": None}, TypeError, ["x must be a float32 or 16-bit float array", "NoneType"]),
        ({"mask": ones(2, 5)}, TypeError, ["mask must be bool, not float32"]),
        ({"mask": ones(5, 2, dtype="?")}, ValueError, ["mask must be [B, N] = [2, 5], not [5, 2]"]),
        ({"active_slots": [1]}, ValueError, ["active_slots must be [B] = [2], not [1]"]),
        ({"active_slots": [1.5, 2]}, TypeError, ["active_slots must hold integers", "float64"]),
        ({"active_slots": [4, 0]}, ValueError, ["active_slots[1] must be from 1 to 4, not 0"]),
        ({"active_slots": [4, 5]}, ValueError, ["active_slots[1] must be from 1 to 4, not 5"]),
        ({"out": ones(2, 6, 5)}, ValueError, ["out must be", "[2, 5, 6], not [2, 6, 5]"]),
        (
            {"out": ones(2, 5, 6, dtype="d")},
            TypeError,
            ["out must be float32 or 16-bit float, not float64"],
        ),
        ({"out": ones(2, 5, 12)[..., ::2]}, ValueError, ["C-contiguous", "[60, 12, 2]"]),
        ({"out": np.broadcast_to(ones(2, 5, 6), (2, 5, 6))}, ValueError, ["out must be writable"]),
        ({"x": SHARED[:2], "out": SHARED[:2]}, ValueError, ["overlap"]),
        ({"x": SHARED[:2], "out": SHARED[1:]}, ValueError, ["overlap"]),
        ({"x": SHARED[::-2], "out": SHARED[:2]}, ValueError, ["overlap"]),
    ],
)
def test_bad_call(change, error, parts):
    assert_call_refused(extattn.ExternalAttention(**EXTERNAL), change, error, parts)


@pytest.mark.parametrize(
    ("grid", "change", "parts"),
    [
        ((1, 5), {"mask": ones(2, 5, dtype="?")}, ["mask"]),
        ((1, 5), {"active_slots": 99}, ["active_slots"]),
        ((1, 5), {"return_attention": True}, ["attention"]),
        ((2, 3), {}, ["6 tokens, not 5"]),
        ((1, 5), {"x": ones(2, 6, 5)}, ["not [2, 6, 5]", "transposed view"]),
    ],
)
def test_bad_hybrid_call(grid, change, parts):
    op = extattn.HybridAttention(**HYBRID, over="grid", grid=grid)
    assert_call_refused(op, change, ValueError, parts)


@pytest.mark.parametrize(
    ("mk", "mv", "parts"),
    [
        (ones(3, 4, 6), ones(3, 6, 4), ["mk must be [B, H*S, D] = [2, 4, 6], not [3, 4, 6]"]),
        (ones(2, 4, 6), ones(6, 4), ["mv must be [B, Dout, H*S] = [2, 6, 4], not [6, 4]"]),
        (ones(4, 6), ones(2, 6, 4), ["mv must be [Dout, H*S] = [6, 4], not [2, 6, 4]"]),
    ],
)
def test_bad_memories_in_the_call(mk, mv, parts):
    assert_call_refused(extattn.external_attention, {"mk": mk, "mv": mv}, ValueError, parts)
