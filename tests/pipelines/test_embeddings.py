"""The features that the head reads, from the command and from Python."""

import csv

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import checkpoints
import model_files
import reference
import small_models
from extattn import Classifier
from paths import CAT

PHOTO = Image.open(CAT).convert("RGB")


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("name", small_models.MODELS)
def test_each_model_gives_what_its_head_reads(extattn, targets, tmp_path, name):
    model, network = small_models.make(tmp_path, small_models.MODELS[name])
    for target in targets:
        (line,) = extattn("embed", CAT, "--model", model, "--target", target, "--json").lines
        got = np.float32(line["embedding"])
        assert error(got, network.embedding) < reference.TOLERANCE["f32"]
        assert np.array_equal(Classifier(model, target=target).embed(PHOTO), got)


def test_a_batch_has_a_row_for_each_image():
    classifier, photos = Classifier(), [PHOTO.rotate(40 * i) for i in range(5)]
    each = np.array([classifier.embed(photo) for photo in photos])
    assert np.array_equal(classifier.embed(photos), each)
    assert classifier.embed([]).shape == (0, each.shape[1])
    assert classifier.embed(PHOTO).flags.writeable


def test_int8_keeps_a_channel_that_is_far_larger_than_the_rest(tmp_path):
    metadata = small_models.MODELS["ViT"]
    model, network = small_models.make(tmp_path, metadata)
    network.tensors["norm.bias"][3] = 100
    model_files.write(model, metadata, network.tensors)
    want = Classifier(model).embed(PHOTO)
    assert error(Classifier(model, precision="int8").embed(PHOTO), want) < 0.01


def test_each_output_has_the_same_numbers_and_names_a_failure(extattn, tmp_path):
    want, absent = Classifier().embed(PHOTO), tmp_path / "absent.png"
    as_text, as_csv = (extattn("embed", CAT, absent, *options) for options in ([], ["--csv"]))
    assert (as_text.status, as_csv.status) == (1, 1)
    assert np.array_equal(np.float32(as_text.stdout.removeprefix(f"{CAT}:").split()), want)
    good, bad = csv.DictReader(as_csv.stdout.splitlines())
    assert np.array_equal(np.float32([good[f"embedding_{i}"] for i in range(len(want))]), want)
    assert (good["error"], bad["embedding_0"], bool(bad["error"])) == ("", "", True)
    assert extattn("embed", absent, "--json").lines[0].keys() == {"image", "error"}


@pytest.mark.parametrize(
    ("layout", "change", "cause"),
    [
        ("timm", {"num_classes": 0}, "num_classes is 0"),
        ("transformers", {"architectures": ["ViTModel"]}, 'its architecture is "ViTModel"'),
    ],
)
def test_a_model_with_no_head_embeds_and_does_not_classify(
    extattn, tmp_path, layout, change, cause
):
    checkpoints.write(tmp_path, layout)
    want = Classifier(tmp_path).embed(PHOTO)
    checkpoints.write(tmp_path, layout, **change)
    path = tmp_path / "model.safetensors"
    rest = {k: v for k, v in load_file(path).items() if not k.startswith(("head.", "classifier."))}
    model_files.write(path, {}, rest)

    classifier = Classifier(tmp_path)
    assert (classifier.labels, classifier.embed(PHOTO).tolist()) == ((), want.tolist())
    assert (
        extattn("embed", CAT, "--model", tmp_path, "--json").lines[0]["embedding"] == want.tolist()
    )
    message = f"config.json: the model has no classification head, since {cause}"
    for command in ("classify", "eval"):
        result = extattn(command, tmp_path, "--model", tmp_path)
        assert (result.status, result.stdout, message in result.stderr) == (1, "", True)
    for method in (classifier, classifier.logits):
        with pytest.raises(ValueError, match=message):
            method(PHOTO)
