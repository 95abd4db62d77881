"""`python -m extattn train` and `evaluate`."""

import os
import signal
import subprocess
import sys

import pytest
import torch
from tools import assert_kernels_agree, call, changed_tensors, refusal

import model_files
from extattn.train import command, evaluate, fit, model_file
from paths import CAT, CIFAR_MODEL
from programs import FROM_CHECKOUT

QUICK = ("--epochs", 3, "--batch", 16)


def top1(extattn, folder, model):
    return extattn("eval", folder, "--model", model, "--json").lines[0]["top1"]


def test_training_learns_and_both_evaluations_agree(extattn, colours, tmp_path, capsys):
    command_line = [sys.executable, "-m", "extattn", "train", colours, "--epochs=8", "--batch=16"]
    trained = subprocess.run(command_line, cwd=tmp_path, env=FROM_CHECKOUT, capture_output=True)
    assert trained.returncode == 0, trained.stderr
    assert b"epoch 8/8" in trained.stdout
    model = tmp_path / "colours.safetensors"
    assert set(tmp_path.iterdir()) == {colours, model}
    assert (ours := top1(extattn, colours, model)) > 0.9
    call(evaluate, colours, "--model", model)
    assert capsys.readouterr().out == f'{{"images": 60, "top1": {ours}}}\n'


@pytest.mark.parametrize(
    "shape",
    [
        "--attention self --size 72",
        "--attention external --norm softmax_l1 --heads 4 --head-mode shared --slots 9",
    ],
)
def test_other_networks_run_in_the_kernels(extattn, colours, tmp_path, shape):
    call(command, colours, "--out", tmp_path / "model", "--epochs=1", "--blocks=1", *shape.split())
    assert_kernels_agree(extattn, model_file.load(tmp_path / "model"), tmp_path / "model")


@pytest.fixture
def interrupt_at(monkeypatch):
    def arrange(step, number):
        learn = fit._Run.learn

        def interrupted(run):
            if run.steps == step:
                signal.raise_signal(number)
            learn(run)

        monkeypatch.setattr(fit._Run, "learn", interrupted)

    return arrange


@pytest.mark.parametrize(
    ("step", "number", "start"),
    [(4, signal.SIGINT, None), (2, signal.SIGTERM, "--from"), (8, signal.SIGINT, "--backbone")],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(
    colours, tmp_path, capsys, interrupt_at, small_model, step, number, start
):
    arguments = (colours, *QUICK, *((start, small_model("ViT")) if start else ("--blocks", 1)))
    call(command, *arguments, "--out", tmp_path / "whole")
    interrupt_at(step, number)
    arguments += ("--out", tmp_path / "broken")
    assert refusal(capsys, command, *arguments)[0] == 130
    assert not (tmp_path / "broken").exists()
    assert "other seed" in refusal(capsys, command, *arguments, "--seed", 1)[1]

    call(command, *arguments)
    assert f"at step {step + 1} of 9" in capsys.readouterr().err
    assert not changed_tensors(tmp_path / "whole", tmp_path / "broken")
    assert not (tmp_path / "broken.checkpoint").exists()


def test_a_checkpoint_of_other_images_or_of_0_2_0_or_a_damaged_one_is_kept_and_refused(
    colours, tmp_path, capsys, interrupt_at
):
    interrupt_at(0, signal.SIGINT)
    arguments = (colours, *QUICK, "--blocks", 1, "--out", tmp_path / "model")
    refusal(capsys, command, *arguments)
    (colours / "red" / "0.png").write_bytes(CAT.read_bytes())
    assert "other images" in refusal(capsys, command, *arguments)[1]
    checkpoint = tmp_path / "model.checkpoint"
    saved = torch.load(checkpoint)
    torch.save({name: saved[name] for name in ("identity", "state")}, checkpoint)
    assert "written by extattn 0.2.0" in refusal(capsys, command, *arguments)[1]
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert "is damaged" in refusal(capsys, command, *arguments)[1]
    assert checkpoint.exists()


@pytest.mark.parametrize("frozen", [False, True])
def test_fine_tuning_changes_all_but_frozen_memories(
    extattn, colours, tmp_path, small_model, frozen
):
    start, tuned = small_model("hybrid blocks on a ViT"), tmp_path / "tuned"
    call(command, colours, *QUICK, "--from", start, "--out", tuned, *["--freeze-memories"] * frozen)
    names = set(model_files.read(start)[1])
    memories = {name for name in names if name.endswith(("mk", "mv", "key_bias", "value_bias"))}
    assert names - changed_tensors(start, tuned) == (memories if frozen else set())
    assert top1(extattn, colours, tuned) > 0.9


def test_fine_tuning_on_known_classes_starts_from_their_rows(extattn, colours, tmp_path):
    for old, new in (("red", "ship"), ("green", "cat"), ("blue", "dog")):
        (colours / old).rename(colours / new)
    call(command, colours, "--epochs", 0, "--from", CIFAR_MODEL, "--out", tmp_path / "model")
    old, new = (model_files.read(m)[1]["head.weight"] for m in (CIFAR_MODEL, tmp_path / "model"))
    assert (old[[3, 5, 8]] == new).all()


@pytest.mark.parametrize("blocks", [0, 2])
def test_a_backbone_stays_as_it_was(extattn, colours, tmp_path, small_model, capsys, blocks):
    backbone, model = small_model("ViT"), tmp_path / "model"
    call(command, colours, "--backbone", backbone, "--blocks", blocks, "--out", model)
    assert "linear head  held-out top-1 1.0000" in capsys.readouterr().out
    (metadata, tensors), old = model_files.read(model), model_files.read(backbone)[1]
    kinds = [block["attention"] for block in metadata["architecture"]["blocks"]]
    assert kinds == ["self"] * 2 + ["hybrid"] * blocks
    assert all(
        name.startswith(("head", "norm")) for name in changed_tensors(backbone, model) & {*old}
    )
    assert blocks == 0 or tensors["blocks.3.attention.mv"].any()
    assert top1(extattn, colours, model) > 0.9


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("colours/red", 2, "folder per class"),
        ("colours --out absent/model", 2, "cannot write"),
        ("colours --out pipe", 2, "cannot write"),
        ("colours", 2, "colours.safetensors exists"),
        ("colours --out m --batch 0", 2, "at least 1"),
        ("colours --out m --learning-rate nan", 2, "at least 0"),
        ("colours --out m --freeze-memories", 2, "needs --from"),
        ("colours --out m --from model.safetensors --slots 8", 2, "keeps the model's"),
        ("colours --out m --from model.safetensors --freeze-memories", 1, "no memories"),
        ("colours --out m --from colours.safetensors", 1, "colours.safetensors: "),
        ("colours --out m --backbone colours", 1, "no model.safetensors"),
        ("colours --out m --slots 10000000000000", 1, "out of memory"),
        ("colours --out m --heads 3 --head-mode split", 1, "do not divide"),
        ("colours --out m --blocks 1 --batch 8 --learning-rate 1e30", 1, "no longer finite"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(
    colours, tmp_path, capsys, monkeypatch, small_model, arguments, status, cause
):
    monkeypatch.chdir(tmp_path)
    small_model("ViT")
    (tmp_path / "colours.safetensors").write_text("not a model")
    os.mkfifo(tmp_path / "pipe")
    before = set(tmp_path.iterdir())
    code, message = refusal(capsys, command, *arguments.split())
    assert (code, cause in message) == (status, True), message
    assert set(tmp_path.iterdir()) == before


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['tqdm'] = None; from extattn.__main__ import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "train"], env=FROM_CHECKOUT, capture_output=True, text=True
    )
    assert result.stderr == "extattn train needs tqdm: pip install 'extattn[train]'\n"
