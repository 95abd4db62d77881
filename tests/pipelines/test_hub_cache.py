"""--model with a name in the Hugging Face cache."""

import pickle

import numpy as np
import pytest
from PIL import Image

import checkpoints
import model_files
from extattn import Classifier
from paths import CAT

NAME = "timm/small.in1k"
DOWNLOAD = f'hf download {NAME} --include "*.json" --include model.safetensors'
# Each overrules those before it.
VARIABLES = {
    "HOME": ".cache/huggingface/hub",
    "XDG_CACHE_HOME": "huggingface/hub",
    "HF_HOME": "hub",
    "HUGGINGFACE_HUB_CACHE": ".",
    "HF_HUB_CACHE": ".",
}


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def store(cache):
    """Gives the snapshot's folder and the cat's probabilities."""
    folder = cache / "models--timm--small.in1k"
    for name in ("refs", "snapshots/0ld", "snapshots/5eed"):
        (folder / name).mkdir(parents=True)
    (folder / "refs/main").write_text("5eed")
    return folder / "snapshots/5eed", checkpoints.write(folder / "snapshots/5eed", "timm")


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_name_opens_the_main_snapshot(extattn, monkeypatch, tmp_path, variable):
    for name in list(VARIABLES)[1 : list(VARIABLES).index(variable) + 1]:
        monkeypatch.setenv(name, f"~/{name}")
    folder, want = store(tmp_path / (variable if variable != "HOME" else "") / VARIABLES[variable])
    result = extattn("classify", CAT, "--json", "--top", 99, "--model", NAME)
    got = model_files.probabilities(result, checkpoints.LABELS["timm"])
    np.testing.assert_allclose(got, want, rtol=1e-4)
    copy, photo = pickle.loads(pickle.dumps(Classifier(NAME))), Image.open(CAT)
    assert copy(photo) == Classifier(folder)(photo)


def test_a_folder_of_that_name_comes_first(tmp_path):
    store(tmp_path / VARIABLES["HOME"])
    (tmp_path / NAME).mkdir(parents=True)
    checkpoints.write(tmp_path / NAME, "timm", label_names=checkpoints.NAMES)
    assert list(Classifier(NAME).labels) == list(checkpoints.NAMES)


@pytest.mark.parametrize("is_begun", [False, True])
def test_what_is_not_there_gets_the_command_that_downloads_it(extattn, tmp_path, is_begun):
    if is_begun:
        (store(tmp_path / VARIABLES["HOME"])[0] / "model.safetensors").unlink()
    result = extattn("classify", CAT, "--model", NAME)
    assert (result.status, result.stderr.endswith(f"run: {DOWNLOAD}\n")) == (1, True)
    with pytest.raises(FileNotFoundError, match="hf download"):
        Classifier(NAME)


@pytest.mark.parametrize("path", ["a/b.safetensors", "a/b/c", "../b", "a/b;c", "a/$(b)", "b"])
def test_any_other_path_is_just_absent(extattn, path):
    result = extattn("classify", CAT, "--model", path)
    assert (result.status, "download" in result.stderr) == (1, False)
