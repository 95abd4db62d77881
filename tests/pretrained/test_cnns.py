"""CNNs, MobileViT and DINOv2 on random weights, beside the libraries that saved them."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from saving import VIEWS, edit, scrambled

from extattn import Classifier
from extattn.train import model_file
from extattn.train.images import read_image
from paths import CAT
from peers.originals import Original

NARROW = {"channels": (8, 16, 24, 32), "layers": (1, 2, 1, 1)}


def with_statistics(model, side):
    """As it is made, a CNN's norms do nothing, and some silence their block."""
    torch.manual_seed(0)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.LayerNorm):
            module.momentum = None
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.normal_(module.bias, std=0.3)
        elif isinstance(module, torch.nn.Linear):
            torch.nn.init.normal_(module.weight, std=module.in_features**-0.5)
    with torch.no_grad():
        model.train()(torch.randn(8, 3, side, side))
    return model.eval()


def by_timm(folder, name, side=64, **arguments):
    model = with_statistics(timm.create_model(name, **{"num_classes": 5} | arguments), side)
    model.pretrained_cfg["input_size"] = (3, side, side)
    timm.models.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)


def resnet_by_transformers(folder, kind=transformers.ResNetForImageClassification, **settings):
    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1], "num_labels": 3}
    with_statistics(kind(transformers.ResNetConfig(**sizes | settings)), 48).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size=48, crop_pct=0.9).save_pretrained(folder)


def dinov2(folder, kind=transformers.Dinov2ForImageClassification, old_names=True):
    sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2, "num_labels": 3}
    model = scrambled(kind(transformers.Dinov2Config(**sizes, image_size=98, mlp_ratio=2)))
    model.save_pretrained(folder, save_original_format=old_names)
    transformers.BitImageProcessor(size=64, crop_size=56).save_pretrained(folder)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max(), rtol=0)


def assert_opens_as_the_original(folder):
    """So does the trainer, and so does the file that it saves."""
    original, saved = Original(folder), folder / "own.safetensors"
    want = [original.logits(view) for view in VIEWS]
    assert_close(Classifier(folder).logits(VIEWS), want)
    model_file.save(model_file.load(folder), saved)
    assert_close(Classifier(saved).logits(VIEWS), want)
    model = model_file.load(saved)
    pixels = torch.tensor(read_image(CAT, model.preprocessing)).permute(2, 0, 1)[None] / 255
    assert_close(model.eval()(pixels)[0].detach(), want[0])


@pytest.mark.parametrize(
    ("name", "side", "arguments"),
    [
        ("resnet18", 64, NARROW),
        ("resnet50d", 75, NARROW),
        ("resnet10t", 50, NARROW),
        ("resnext50_32x4d", 64, {"channels": (16, 32, 32, 64), "layers": (1, 1, 1, 1)}),
        ("mobilenetv3_large_075", 64, {}),
        ("mobilenetv3_small_050", 99, {}),
        ("mobilevit_xs", 64, {}),
        ("mobilevit_xxs", 88, {}),  # whose maps have odd sides, and so are resized
    ],
)
def test_timm(tmp_path, name, side, arguments):
    by_timm(tmp_path, name, side, **arguments)
    assert_opens_as_the_original(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"layer_type": "basic", "downsample_in_first_stage": True},
        {"downsample_in_bottleneck": True},
    ],
)
def test_transformers_resnet(tmp_path, settings):
    resnet_by_transformers(tmp_path, **settings)
    assert_opens_as_the_original(tmp_path)


@pytest.mark.parametrize("old_names", [True, False])
def test_dinov2(tmp_path, old_names):
    dinov2(tmp_path, old_names=old_names)
    assert_opens_as_the_original(tmp_path)


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: dinov2(folder, transformers.Dinov2Model),
        lambda folder: resnet_by_transformers(folder, transformers.ResNetModel),
        lambda folder: by_timm(folder, "mobilenetv3_small_050", num_classes=0),
    ],
)
def test_a_bare_model_gives_its_embedding(tmp_path, save):
    save(tmp_path)
    assert_close(Classifier(tmp_path).embed(VIEWS[0]), Original(tmp_path).logits(VIEWS[0]))


def test_another_size_is_what_timm_gives_for_it(tmp_path):
    by_timm(tmp_path, "resnet18", **NARROW)
    got = Classifier(tmp_path, size=101).logits(VIEWS)
    config = json.loads((tmp_path / "config.json").read_text())["pretrained_cfg"]
    edit(tmp_path / "config.json", pretrained_cfg=config | {"input_size": [3, 101, 101]})
    assert_close(got, [Original(tmp_path).logits(view) for view in VIEWS])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"architecture": "resnetblur18"}, '"resnetblur18" is not supported'),
        ({"architecture": "tf_mobilenetv3_small_100"}, "is not supported"),
        ({"model_args": {"output_stride": 8}}, 'unknown key "output_stride"'),
        ({"model_args": {"act_layer": "gelu"}}, 'unknown key "act_layer"'),
        ({"global_pool": "max"}, "global_pool must be avg"),
        ({"architecture": "mobilevit_s", "model_args": {}}, "stem.conv.weight is missing"),
    ],
)
def test_what_would_run_wrongly_is_refused(tmp_path, changes, cause):
    by_timm(tmp_path, "resnet18", **NARROW)
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(ValueError, match=cause):
        Classifier(tmp_path)


def test_every_name_that_is_taken_has_only_layers_that_the_weights_show(tmp_path):
    shown = {
        "Conv2d",
        "BatchNorm2d",
        "BatchNormAct2d",
        "Linear",
        "LayerNorm",
        "Identity",
        "Dropout",
    }
    shown |= {"ReLU", "Hardswish", "Hardsigmoid", "SiLU", "Flatten", "Sequential"}
    shown |= {"MaxPool2d", "AvgPool2d", "AdaptiveAvgPool2d"}
    taken = []
    for name in timm.list_models(["*resne*t*", "*mobilenetv3*", "*mobilevit*"]):
        (tmp_path / "config.json").write_text(json.dumps({"architecture": name}))
        with pytest.raises(ValueError, match=r"not supported|holds no model") as refusal:
            Classifier(tmp_path)
        if "not supported" in str(refusal.value) or name.startswith("vit"):
            continue
        taken.append(name)
        with torch.device("meta"):
            modules = list(timm.create_model(name).modules())
        leaves = {type(module).__name__ for module in modules if not list(module.children())}
        assert leaves <= shown, name
        assert {m.eps for m in modules if hasattr(m, "eps")} == {1e-5}, name
        assert {m.dilation for m in modules if isinstance(m, torch.nn.Conv2d)} == {(1, 1)}, name
    assert len(taken) > 35
