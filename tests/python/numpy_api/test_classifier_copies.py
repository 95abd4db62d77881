"""A pickle or a copy of a Classifier is the model that was loaded."""

import copy
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from PIL import Image

import checkpoints
import extattn
import small_models
from paths import CAT, CIFAR_MODEL

PIXELS = np.asarray(Image.open(CAT))


def unpickled(classifier):
    return pickle.loads(pickle.dumps(classifier))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, unpickled])
def test_a_copy_keeps_the_model_the_labels_and_the_options(tmp_path, duplicate):
    path, _ = small_models.make(tmp_path, small_models.MODELS["ViT"])
    labels = tmp_path / "labels"
    labels.write_text("\n".join("tuvwxyz"))
    classifier = extattn.Classifier(path, labels=labels, precision="int8", target="baseline")
    shutil.copyfile(CIFAR_MODEL, path)
    labels.unlink()
    assert duplicate(duplicate(classifier))(PIXELS) == classifier(PIXELS)


@pytest.mark.parametrize("name", ["", "model.safetensors"])
@pytest.mark.parametrize("layout", checkpoints.LAYOUTS)
def test_a_pickle_outlives_a_pretrained_folder(tmp_path, layout, name):
    checkpoints.write(tmp_path, layout)
    classifier = extattn.Classifier(tmp_path / name)
    shutil.rmtree(tmp_path)
    assert unpickled(classifier)(PIXELS) == classifier(PIXELS)


def test_a_pickle_takes_no_file_that_the_model_does_not_need(tmp_path):
    (tmp_path / "config.json").write_text('{"password": "hunter2"}')
    assert b"hunter2" not in pickle.dumps(extattn.Classifier(shutil.copy(CIFAR_MODEL, tmp_path)))


def test_a_large_model_may_be_replaced_but_not_written_over(tmp_path):
    wide = small_models.vit([small_models.SELF | {"mlp_channels": 16384}], channels=144)
    path, _ = small_models.make(tmp_path, wide)
    classifier, same_file = extattn.Classifier(path), tmp_path / "same"
    path.rename(same_file)
    shutil.copyfile(CIFAR_MODEL, path)
    assert unpickled(unpickled(classifier))(PIXELS) == classifier(PIXELS)

    with same_file.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    with pytest.raises(pickle.PicklingError, match="has changed since the model was loaded"):
        pickle.dumps(classifier)
    assert copy.deepcopy(classifier)(PIXELS) == classifier(PIXELS)


def test_a_spawned_process_elsewhere_gets_the_same_model(tmp_path, monkeypatch):
    path, _ = small_models.make(tmp_path, small_models.MODELS["ViT"])
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    shutil.copyfile(CIFAR_MODEL, elsewhere / path.name)
    monkeypatch.chdir(tmp_path)
    classifier = extattn.Classifier(path.name)
    monkeypatch.chdir(elsewhere)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(classifier, PIXELS).result() == classifier(PIXELS)
