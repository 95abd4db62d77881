"""The whole classifier against float64 NumPy."""

import numpy as np
import pytest
from PIL import Image

import model_files
import reference
import small_models
from numpy_network import Network
from paths import CAT, CIFAR_MODEL, DEFAULT_MODEL


def assert_classifies_as(want, extattn, targets, model, labels, photo=CAT):
    for target in targets:
        options = ("--json", "--top", 99, "--model", model, "--target", target)
        alone, shared = (extattn("classify", photo, *options, "--threads", n) for n in (1, 2))
        got = model_files.probabilities(alone, labels)
        np.testing.assert_allclose(got, want, rtol=reference.TOLERANCE["f32"])
        assert shared.stdout == alone.stdout


def test_the_cifar_model(extattn, targets):
    metadata, tensors = model_files.read(CIFAR_MODEL)
    want = Network(metadata, tensors).probabilities(CAT)
    assert_classifies_as(want, extattn, targets, CIFAR_MODEL, metadata["labels"])


@pytest.mark.parametrize("biases", [False, True])
@pytest.mark.parametrize("name", small_models.MODELS)
def test_another_architecture(extattn, targets, tmp_path, name, biases):
    model, network = small_models.make(tmp_path, small_models.MODELS[name], biases)
    assert_classifies_as(network.probabilities(CAT), extattn, targets, model, "abcdefg")


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("name", ["wide", "forms of EA"])
def test_narrow_precisions(extattn, tmp_path, name, precision):
    model, network = small_models.make(tmp_path, small_models.MODELS[name])
    options = ("--json", "--top", 99, "--model", model, "--precision", precision)
    alone, shared = (extattn("classify", CAT, *options, "--threads", n) for n in (1, 2))
    got, want = model_files.probabilities(alone, "abcdefg"), network.probabilities(CAT)
    np.testing.assert_allclose(got, want, rtol=2 * reference.TOLERANCE[precision])
    assert shared.stdout == alone.stdout


def test_int8_survives_outlier_channels(extattn, tmp_path):
    metadata = small_models.vit([small_models.SELF] * 2, 144)
    model, network = small_models.make(tmp_path, metadata)
    want, tensors = network.probabilities(CAT), network.tensors
    readers = {"norm": "head.weight"}
    for block in ("blocks.0", "blocks.1"):
        readers[f"{block}.attention_norm"] = f"{block}.attention.qkv"
        readers[f"{block}.mlp_norm"] = f"{block}.mlp_in.weight"
    for norm, reader in readers.items():
        tensors[f"{norm}.weight"][[3, 77]] *= 200
        tensors[f"{norm}.bias"][[3, 77]] *= 200
        tensors[reader][:, [3, 77]] /= 200
    model_files.write(model, metadata, tensors)
    result = extattn("classify", CAT, "--json", "--top", 7, "--model", model, "--precision", "int8")
    got = model_files.probabilities(result, "abcdefg")
    np.testing.assert_allclose(got, want, rtol=2 * reference.TOLERANCE["int8"])


@pytest.mark.parametrize("size", [(45, 45), (47, 45), (45, 48), (300, 451), (9, 5), (2, 900)])
def test_the_centre_crop(extattn, targets, tmp_path, size):
    model, network = small_models.make(tmp_path, small_models.MODELS["ViT"])
    photo = tmp_path / "photo.png"
    Image.open(CAT).resize(size).save(photo)
    assert_classifies_as(network.probabilities(photo), extattn, targets, model, "abcdefg", photo)


@pytest.mark.parametrize(
    ("version", "want"),
    [
        (1, [0.0611656, 0.0899441, 0.0204099, 0.1002403, 0.3075483, 0.4045597, 0.0161321]),
        (2, [0.211944, 0.446343, 0.0024722, 0.0315988, 0.0786904, 0.0021723, 0.2267792]),
        (3, [0.906393, 0.7341008, 0.6070076, 0.0523234, 0.272443, 0.6035982, 0.9934442]),
    ],
)
def test_a_stored_file_of_each_version(extattn, targets, version, want):
    model = model_files.FIXTURES / f"version{version}.safetensors"
    assert_classifies_as(want, extattn, targets, model, "abcdefg")


def test_bench_accounts_for_the_model(extattn, tmp_path):
    model, network = small_models.make(tmp_path, small_models.MODELS["wide"])
    (line,) = extattn("bench", "--model", model, "--json", "--seconds", 0).lines
    assert line["parameters"] == sum(tensor.size for tensor in network.tensors.values())
    assert line["tokens"] == 26
    assert list(line["stage_ms"]) == ["stem", "attention", "mlp", "head"]
    assert min(line["load_ms"], line["prepare_ms"], *line["stage_ms"].values()) > 0
    assert line["peak_memory_bytes"] > 4 * line["parameters"] + line["workspace_bytes"]
    assert "peak memory" in extattn("bench", "--model", model, "--seconds", 0).stdout


def test_the_cifar_model_is_small_and_mostly_hybrid_blocks(extattn):
    (line,) = extattn("bench", "--model", CIFAR_MODEL, "--json", "--seconds", 0).lines
    assert line["block_multiply_adds"] >= 0.4 * line["multiply_adds"]
    assert CIFAR_MODEL.stat().st_size <= 5_000_000


def test_the_default_model_is_a_hybrid_no_larger_than_its_cnn(extattn):
    (line,) = extattn("bench", "--model", DEFAULT_MODEL, "--json", "--seconds", 0).lines
    assert line["parameters"] <= 5_483_032
    assert DEFAULT_MODEL.stat().st_size <= 12_000_000
    (blocks,) = model_files.read(DEFAULT_MODEL)[0]["architecture"]["backbone"]["replaced"].values()
    assert [block["attention"] for block in blocks] == ["hybrid", "hybrid"]


@pytest.mark.parametrize(("model", "size"), [("imagenet", 320), ("cifar10", 40)])
def test_a_model_with_external_attention_still_sees_the_cat_at_another_size(extattn, model, size):
    (line,) = extattn("classify", CAT, "--model", model, "--size", size, "--json").lines
    assert line["top"][0]["label"].endswith("cat")


def test_a_file_of_version_4_scores_as_pytorch_did_when_it_was_written(extattn, targets):
    want = np.array([0.10040473, 0.28692636, 0.61266893])
    assert_classifies_as(
        want, extattn, targets, model_files.FIXTURES / "version4.safetensors", "abc"
    )
