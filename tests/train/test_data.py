"""Training must take the files that the command takes, for the same classes."""

import json
import os
from collections import Counter

import pytest
import torch
from PIL import Image
from tools import call

import model_files
import small_models
from class_folders import LABELS, REFUSALS, SPELLINGS, littered, put_cats
from extattn.train import command, evaluate
from extattn.train.augment import cut_mix, reframe
from extattn.train.config import Preprocessing
from extattn.train.data import Examples, hold_out, load_classes, load_folder, load_photos
from paths import CAT, CIFAR_MODEL

PHOTO = Image.open(CAT).convert("RGB").resize((30, 20))


def test_litter_sheets_and_spelling_are_seen_through(extattn, tmp_path, capsys):
    folder = littered(tmp_path / "photos")
    for maps in (".", "maps", "Cat"):
        assert extattn("classify", CAT, "--maps", folder / maps).status == 0
    examples = load_folder(folder, LABELS, Preprocessing())
    assert Counter(LABELS[y] for y in examples.y()) == Counter(SPELLINGS.values())
    assert "no class's folder" not in capsys.readouterr().err
    assert len(load_photos(folder, Preprocessing())) == len(SPELLINGS)
    assert load_classes(folder, Preprocessing())[0] == sorted(SPELLINGS)
    assert '"Cat" and "cat " are two classes' in capsys.readouterr().err


@pytest.mark.parametrize(("labels", "name", "cause"), REFUSALS)
def test_a_name_that_means_no_one_class_is_refused(tmp_path, labels, name, cause):
    with pytest.raises(ValueError, match=cause):
        load_folder(put_cats(tmp_path, [f"{name}/1.png"]), labels, Preprocessing())


def test_an_image_in_no_class_is_named(colours, capsys):
    _, examples = load_classes(put_cats(colours, ["stray.png"]), Preprocessing())
    assert len(examples) == 60
    assert "stray.png: the image is in no class's folder" in capsys.readouterr().err


def test_classes_of_one_name_count_as_one(tmp_path, capsys):
    model, _ = small_models.make(tmp_path, small_models.describe([]) | {"labels": ["crane"] * 7})
    call(evaluate, put_cats(tmp_path / "photos", ["crane/1.png"]), "--model", model)
    assert json.loads(capsys.readouterr().out) == {"images": 1, "top1": 1}


def test_fine_tuning_keeps_the_classes_that_the_model_spells_otherwise(tmp_path):
    folder, out = put_cats(tmp_path / "photos", ["Cat/1.png", "DOG/1.png"]), tmp_path / "out"
    call(command, folder, "--from", CIFAR_MODEL, "--epochs", 0, "--out", out)
    (known, before), (metadata, after) = map(model_files.read, (CIFAR_MODEL, out))
    rows = [known["labels"].index(label) for label in ("cat", "dog")]
    assert metadata["labels"] == ["Cat", "DOG"]
    assert (after["head.weight"] == before["head.weight"][rows]).all()


def test_what_cannot_be_read_is_named_and_skipped(colours, capsys):
    (colours / "red" / "half.png").write_bytes(CAT.read_bytes()[:5000])
    (colours / "red" / "empty.jpg").touch()
    (colours / "red" / "gone.jpg").symlink_to("nowhere")
    os.mkfifo(colours / "red" / "pipe.jpg")
    for stray in ("notes.txt", ".DS_Store", "._0.png"):
        (colours / "blue" / stray).write_text("stray")
    (colours / "blue" / "inner").mkdir()
    (colours / "blue" / "inner" / "up").symlink_to(colours)
    PHOTO.save(colours / "blue" / "inner" / "deep.webp")
    (colours / "cyan").mkdir()

    labels, examples = load_classes(colours, Preprocessing())
    assert (labels, examples.y().bincount().tolist()) == (["blue", "green", "red"], [21, 20, 20])
    assert examples.x().mean(dim=(2, 3)).argmax(dim=1)[21:].tolist() == [1] * 20 + [0] * 20
    messages = capsys.readouterr().err
    for named in ("half.png", "empty.jpg", "gone.jpg", "pipe.jpg", "skipped 1 of", "class cyan"):
        assert named in messages


def test_each_class_is_split_and_keeps_an_image_to_learn_from():
    classes = torch.tensor([0] * 30 + [1] + [2] * 2)
    training, held_out = hold_out(Examples(classes, classes, torch.arange(33)), 0.1)
    assert training.y().bincount().tolist() == [27, 1, 1]
    assert sorted([*training.rows.tolist(), *held_out.rows.tolist()]) == list(range(33))


def test_cut_mix_weighs_the_classes_by_area():
    torch.manual_seed(0)
    classes = torch.arange(64) % 2
    pixels = classes.float().view(-1, 1, 1, 1).expand(-1, 3, 12, 20)
    mixed, targets = cut_mix(pixels, torch.eye(2)[classes])
    torch.testing.assert_close(mixed.mean(dim=(1, 2, 3)), targets[:, 1])
    assert 16 < (targets[:, 1] != classes).sum() < 48


def test_zooming_out_does_not_repeat_the_subject():
    torch.manual_seed(0)
    pixels = torch.zeros(200, 1, 32, 32)
    pixels[..., 12:20, 12:20] = 1
    subject = reframe(pixels, warped_share=1, widest=3)[:, 0] > 0
    for line in (subject.any(dim=1), subject.any(dim=2)):
        assert (line[:, 1:] & ~line[:, :-1]).sum(dim=1).max() == 1
