"""The whole classifier against float64 NumPy, with reference.py for the hybrid block."""

import math

import numpy as np
import pytest
from PIL import Image

import model_files
import reference
from paths import CAT, DEFAULT_MODEL

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
}


def forward(metadata, tensor):
    """The cat's probabilities. tensor(name, shape) supplies the weights."""
    steps, architecture = metadata["preprocessing"], metadata["architecture"]

    def linear(x, name, outputs):
        weight = tensor(f"{name}.weight", (outputs, x.shape[-1]))
        return x @ weight.T + tensor(f"{name}.bias", (outputs,))

    def norm(x, name):
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(x.var(-1, keepdims=True) + architecture["norm_eps"])
        return x * tensor(f"{name}.weight", x.shape[-1:]) + tensor(f"{name}.bias", x.shape[-1:])

    size, resampling = (steps["width"], steps["height"]), Image.Resampling[steps["filter"].upper()]
    x = (np.asarray(Image.open(CAT).resize(size, resampling)) / 255 - steps["mean"]) / steps["std"]
    for i, layer in enumerate(architecture["stem"]):
        kernel, stride, pad = layer["kernel"], layer["stride"], layer["padding"]
        padded = np.pad(x, ((pad, pad), (pad, pad), (0, 0)))
        patches = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (0, 1))
        weight = tensor(f"stem.{i}.weight", (layer["channels"], x.shape[2], kernel, kernel))
        x = np.einsum("yxcij,ocij->yxo", patches[::stride, ::stride], weight)
        x = ACTIVATIONS[layer["activation"]](x + tensor(f"stem.{i}.bias", x.shape[2:]))
    d = x.shape[2]
    x = x.reshape(1, -1, d)
    x = x + tensor("position", x.shape[1:])
    for i, block in enumerate(architecture["blocks"]):
        name, s = f"blocks.{i}", block["slots"]
        shapes = {"mk": (s, d), "mv": (d, s), "qkv": (3 * d, d), "out": (d, d)}
        weights = {key: tensor(f"{name}.attention.{key}", shape) for key, shape in shapes.items()}
        normed = norm(x, f"{name}.attention_norm")
        x = x + reference.hybrid_attention(normed, **weights, sa_heads=block["sa_heads"])
        hidden = linear(norm(x, f"{name}.mlp_norm"), f"{name}.mlp_in", block["mlp_channels"])
        x = x + linear(ACTIVATIONS["gelu"](hidden), f"{name}.mlp_out", d)
    odds = np.exp(linear(norm(x, "norm").mean(1), "head", len(metadata["labels"])))[0]
    return odds / odds.sum()


def assert_classifies_as(want, extattn, targets, model, labels):
    for target in targets:
        options = ("--json", "--top", 99, "--model", model, "--target", target)
        alone, shared = (extattn("classify", CAT, *options, "--threads", n) for n in (1, 2))
        got = model_files.probabilities(alone, labels)
        np.testing.assert_allclose(got, want, rtol=reference.TOLERANCE["f32"])
        assert shared.stdout == alone.stdout


def test_the_default_model(extattn, targets):
    metadata, tensors = model_files.read(DEFAULT_MODEL)
    want = forward(metadata, lambda name, shape: tensors[name])
    assert_classifies_as(want, extattn, targets, DEFAULT_MODEL, metadata["labels"])


@pytest.mark.parametrize("blocks", [0, 2])
def test_another_architecture(extattn, targets, tmp_path, blocks):
    metadata = {
        "format": "extattn-classifier",
        "format_version": "1",
        "labels": list("abcdefg"),
        "preprocessing": {
            "width": 61,
            "height": 37,
            "filter": "bilinear",
            "mean": [0.1, 0.5, 0.3],
            "std": [0.5, 0.2, 0.4],
        },
        "architecture": {
            "stem": [
                {"channels": 5, "kernel": 5, "stride": 2, "padding": 2, "activation": "gelu"},
                {"channels": 42, "kernel": 2, "stride": 2, "padding": 0, "activation": "none"},
            ],
            "blocks": [
                {"attention": "hybrid", "slots": 17, "sa_heads": 3, "mlp_channels": 100},
                {"attention": "hybrid", "slots": 70, "sa_heads": 2, "mlp_channels": 9},
            ][:blocks],
            "norm_eps": 0.01,
        },
    }
    random, tensors = np.random.default_rng(0), {}

    def draw(name, shape):
        deviation = math.prod(shape[1:]) ** -0.5
        return tensors.setdefault(name, random.normal(0, deviation, shape).astype(np.float32))

    want = forward(metadata, draw)
    model = model_files.write(tmp_path / "model.safetensors", metadata, tensors)
    assert_classifies_as(want, extattn, targets, model, metadata["labels"])


def test_the_default_model_is_small_and_mostly_hybrid_blocks(extattn):
    (line,) = extattn("bench", "--model", DEFAULT_MODEL, "--json", "--seconds", 0).lines
    assert line["block_multiply_adds"] >= 0.4 * line["multiply_adds"]
    assert DEFAULT_MODEL.stat().st_size <= 5_000_000
