"""`train` on timm's CNNs and MobileViT, and the command on what it writes."""

import numpy as np
import pytest
import timm
import torch
from tools import assert_kernels_agree, call, changed_tensors, refusal

import model_files
from extattn import Classifier
from extattn.train import command, convert, model_file
from paths import CAT, CIFAR_MODEL, DEFAULT_MODEL

ARGUMENTS = {"resnet18": {"channels": (8, 16, 24, 32), "layers": (1, 1, 1, 1)}}


def saved(folder, name):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=4, **ARGUMENTS.get(name, {}))
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = None
    # Its norms get the statistics of images like those that it will see.
    pixels = torch.rand(9, 3, 64, 64) / 2 + torch.eye(3).repeat(3, 1)[..., None, None] / 2
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    model((pixels - mean) / std)
    model.pretrained_cfg["input_size"] = (3, 64, 64)
    timm.models.save_for_hf(model, folder, model_args=ARGUMENTS.get(name), safe_serialization=True)
    return folder


@pytest.mark.parametrize(
    ("name", "start", "attention", "memories"),
    [
        ("mobilevit_xxs", "--from", "external", 9),
        ("mobilevit_xxs", "--from", "hybrid", 9),
        ("resnet18", "--from", "external", 1),
        ("resnet18", "--backbone", "hybrid", 1),
        ("mobilenetv3_small_050", "--backbone", "external", 1),
    ],
)
def test_a_cnn_gains_attention(extattn, colours, tmp_path, name, start, attention, memories):
    folder, out = saved(tmp_path / name, name), tmp_path / "model"
    options = ("--attention", attention, "--slots", 8, "--epochs", 2, "--batch", 27)
    call(command, colours, start, folder, *options, "--out", out)
    model = model_file.load(out)
    assert [bool(memory.mv.any()) for memory in model.memories()] == [True] * memories
    assert_kernels_agree(extattn, model, out)
    (line,) = extattn("classify", CAT, "--model", out, "--maps", tmp_path / "maps", "--json").lines
    assert len(line["maps"]) == memories


def test_the_default_model_learns_new_classes_with_a_block_on_top(extattn, colours, tmp_path):
    out = tmp_path / "model"
    call(command, colours, "--backbone", "imagenet", "--attention", "external", "--out", out)
    assert extattn("eval", colours, "--model", out, "--json").lines[0]["top1"] == 1


def test_a_frozen_cnn_keeps_its_weights_and_statistics(colours, tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    model_file.save(model_file.load(saved(tmp_path / "cnn", "resnet18")), before)
    call(command, colours, "--backbone", before, "--epochs", 1, "--out", after)
    assert {name.split(".")[0] for name in changed_tensors(before, after)} == {"blocks", "head"}


def test_the_default_model_is_the_same_in_pytorch():
    model = model_file.load("imagenet")
    pixels = np.random.default_rng(0).integers(0, 255, (256, 256, 3), np.uint8)
    want = model.eval()(torch.tensor(pixels[16:-16, 16:-16]).permute(2, 0, 1)[None] / 255)
    np.testing.assert_allclose(Classifier().logits(pixels), want[0].detach(), atol=1e-3, rtol=0)


def test_another_size_is_what_pytorch_gives_for_it():
    """Its memories were saved for 49 tokens, and PyTorch's modules count their own."""
    model = model_file.load(DEFAULT_MODEL)
    model.grid = (4, 4)
    for block in model.backbone.blocks[5][1]:
        block.grid = model.grid
        block.attention.form = block.attention.form._replace(grid=model.grid)
    pixels = np.random.default_rng(0).integers(0, 255, (146, 146, 3), np.uint8)
    want = model.eval()(torch.tensor(pixels[9:-9, 9:-9]).permute(2, 0, 1)[None] / 255)
    got = Classifier(size=128).logits(pixels)
    np.testing.assert_allclose(got, want[0].detach(), atol=1e-3, rtol=0)


def test_a_file_cannot_pass_timm_other_arguments(tmp_path):
    model_file.save(model_file.load(saved(tmp_path / "cnn", "resnet18")), tmp_path / "model")
    metadata, tensors = model_files.read(tmp_path / "model")
    metadata["architecture"]["backbone"]["arguments"]["checkpoint_path"] = "elsewhere"
    model_files.write(tmp_path / "model", metadata, tensors)
    with pytest.raises(ValueError, match='unknown key "checkpoint_path"'):
        model_file.load(tmp_path / "model")


def test_each_tool_names_the_one_that_can_do_it(capsys, colours, tmp_path):
    out = ("--out", tmp_path / "out")
    _, message = refusal(capsys, convert, colours, "--model", "imagenet", "--blocks", 0, *out)
    assert "train --from MODEL --attention" in message
    _, message = refusal(
        capsys, command, colours, "--from", CIFAR_MODEL, "--attention", "self", *out
    )
    assert "`convert`" in message
