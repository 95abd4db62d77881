"""The command, Python's Classifier and the trainer open a folder as the library that saved it."""

import json
import re

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from saving import PHOTO, SMALL, VIEWS, by_timm, by_transformers, by_wrapper, edit, scrambled

import model_files
from extattn import Classifier
from extattn.train import command, convert, model_file
from extattn.train.images import read_image
from peers.originals import Original


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """The views, in a folder for each of two classes."""
    folder = tmp_path_factory.mktemp("photos")
    paths = [folder / "ab"[i // 2] / f"{i}.png" for i in range(len(VIEWS))]
    for path, view in zip(paths, VIEWS, strict=True):
        path.parent.mkdir(exist_ok=True)
        view.save(path, compress_level=0)
    return folder, paths


def trainers_logits(model, paths):
    pixels = np.array([read_image(path, model.preprocessing) for path in paths])
    with torch.no_grad():
        return model.eval()(torch.tensor(pixels).permute(0, 3, 1, 2) / 255).numpy()


def assert_all_give(want, folder, paths):
    """Gives the model file that the trainer makes of the folder."""
    trainers, saved = model_file.load(folder), folder / "own.safetensors"
    model_file.save(trainers, saved)
    views = [Image.open(path) for path in paths]
    for got in (
        Classifier(folder).logits(views),
        Classifier(saved).logits(views),
        trainers_logits(trainers, paths),
        trainers_logits(model_file.load(saved), paths),
    ):
        np.testing.assert_allclose(got, want, atol=2e-5, rtol=0)
    assert tuple(trainers.labels) == Classifier(folder).labels == Classifier(saved).labels
    return saved


def assert_opens_as_the_original(folder, photos):
    original = Original(folder)
    assert_all_give([original.logits(view) for view in VIEWS], folder, photos[1])


def assert_refused(extattn, folder, cause):
    with pytest.raises(ValueError, match=re.escape(cause)) as trainers:
        model_file.load(folder)
    assert extattn("bench", "--model", folder).stderr == f"extattn: {trainers.value}\n"


DYNAMIC = {"dynamic_img_size": True}


@pytest.mark.parametrize(
    "arguments",
    [
        {"fc_norm": False, "qk_norm": False, "act_layer": "GELU", "norm_layer": "layer_norm"},
        {"drop_rate": 0.1, "drop_path_rate": 0.2, "fix_init": True, "weight_init": "jax"},
        {"fc_norm": True, "qkv_bias": False, "mlp_ratio": 1.3},
        {"global_pool": "avg"},
        {"global_pool": "avg", "fc_norm": False, "reg_tokens": 2},
        {"global_pool": "avg", "class_token": False, "final_norm": False},
        {"global_pool": "avg", "pool_include_prefix": True, "reg_tokens": 1},
        {"global_pool": "max", "fc_norm": False},
        {"global_pool": "avgmax"},
        {"global_pool": "avgmax", "img_size": 16},
        {"no_embed_class": True, "reg_tokens": 3, "init_values": 1e-5},
        {"pre_norm": True, "proj_bias": False, "init_values": 0.1},
        {"pos_embed": "none", "act_layer": "relu"},
        {"patch_size": (8, 20)},
        {"img_size": 50, "depth": 0},
        {"img_size": (32, 48)},
        {"img_size": (48, 32), "data": {"crop_mode": "squash", "crop_pct": 0.8}},
        {"data": {"crop_mode": "border", "crop_pct": 0.95, "mean": (0.1, 0.5, 0.3)}},
        {"data": {"crop_pct": 1.15, "interpolation": "lanczos", "mean": [0.3], "std": [0.2]}},
        {"data": {"interpolation": "box"}},
        {"data": {"interpolation": "hamming"}},
        DYNAMIC,
        DYNAMIC | {"img_size": 112, "reg_tokens": 1, "data": {"input_size": (3, 32, 80)}},
        DYNAMIC | {"dynamic_img_pad": True, "data": {"input_size": (3, 40, 50)}},
        {"name": "vit_base_patch16_clip_224", "norm_layer": "layernorm"},
        {"name": "vit_base_patch16_clip_quickgelu_224", "act_layer": "gelu"},
        {"name": "vit_base_patch16_siglip_224", "global_pool": "avg"},
    ],
    ids=str,
)
def test_what_timm_saves(tmp_path, photos, arguments):
    by_timm(tmp_path, **arguments)
    assert_opens_as_the_original(tmp_path, photos)


def test_a_timm_model_that_was_changed_before_it_was_saved(tmp_path, photos):
    model = timm.create_model("vit_tiny_patch16_224", **SMALL)
    model.reset_classifier(4, "avg")
    model.set_input_size((64, 32), 8)
    timm.models.save_for_hf(scrambled(model), tmp_path, safe_serialization=True)
    assert_opens_as_the_original(tmp_path, photos)


def test_a_grey_model(tmp_path):
    by_timm(tmp_path, in_chans=1)
    grey = PHOTO.convert("L")
    grey.save(tmp_path / "grey.png")
    assert_all_give([Original(tmp_path).logits(grey)], tmp_path, [tmp_path / "grey.png"])


CROP = {"do_center_crop": True, "crop_size": 32}


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": torch.float16, "hidden_act": "gelu_python", "head_dim": 12, "is_causal": False},
        {"dtype": torch.bfloat16, "old_names": False, "qkv_bias": False, "hidden_act": "relu"},
        {"image_size": [16, 40], "processor": {"size": {"height": 16, "width": 40}}},
        {"patch_size": [4, 16], "layer_norm_eps": 0.1},
        {"processor": {"resample": 3, "do_normalize": False, "do_rescale": False}},
        {"processor": {"resample": 1, "do_normalize": None, "do_pad": True, "pad_size": 32}},
        {"processor": CROP | {"size": {"shortest_edge": 35}}},
        {"processor": CROP | {"size": 35, "default_to_square": False}},
        {"processor": CROP | {"size": 39, "rescale_factor": 0.01}},
    ],
    ids=str,
)
def test_what_transformers_saves(tmp_path, photos, settings):
    by_transformers(tmp_path, **settings)
    assert_opens_as_the_original(tmp_path, photos)


def test_a_processors_own_file_overrules_the_image_processors(tmp_path, photos):
    by_transformers(tmp_path)
    nested = {"image_processor": {"size": 32, "image_mean": 0.1}}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    assert_opens_as_the_original(tmp_path, photos)


def assert_scores_as_the_pipeline(extattn, folder, photos):
    """Gives the model file that the trainer makes of the folder."""
    pipeline = transformers.pipeline("image-classification", str(folder), device="cpu")
    if pipeline.model.config.model_type == "vit":  # its other backend resizes as Pillow does
        pipeline.image_processor = transformers.ViTImageProcessorPil.from_pretrained(folder)
    with torch.no_grad():
        logits = pipeline.model(**pipeline.preprocess(PHOTO)).logits
    saved = assert_all_give(logits, folder, photos[1][:1])
    want = [(each["label"], pytest.approx(each["score"], abs=2e-5)) for each in pipeline(PHOTO)]
    for model in (folder, saved):
        assert Classifier(model)(PHOTO) == want
        (line,) = extattn("classify", photos[1][0], "--model", model, "--json").lines
        assert [(each["label"], each["probability"]) for each in line["top"]] == want
    return saved


@pytest.mark.parametrize("save", [by_transformers, by_wrapper])
@pytest.mark.parametrize(
    ("problem_type", "classes", "version"),
    [
        (None, 3, "2"),
        ("single_label_classification", 3, "2"),
        ("multi_label_classification", 3, "3"),
        (None, 1, "3"),
        ("regression", 1, "3"),
        ("regression", 3, "3"),
    ],
)
def test_the_problem_type(extattn, tmp_path, photos, save, problem_type, classes, version):
    save(tmp_path, problem_type=problem_type, num_labels=classes)
    saved = assert_scores_as_the_pipeline(extattn, tmp_path, photos)
    assert model_files.read(saved)[0]["format_version"] == version


@pytest.mark.parametrize(
    "settings",
    [
        {"old_names": False, "arguments": {"global_pool": "avg"}},
        {"name": "deit3_small_patch16_224.fb_in1k", "id2label": dict(enumerate("abcde"))},
        {"label_names": list("abcde"), "label_descriptions": dict.fromkeys("abcde", "a letter")},
        {"arguments": DYNAMIC | {"img_size": None}},
        {"arguments": DYNAMIC | {"img_size": 80}},
    ],
    ids=str,
)
def test_what_transformers_saves_of_timm(extattn, tmp_path, photos, settings):
    by_wrapper(tmp_path, **settings)
    assert_scores_as_the_pipeline(extattn, tmp_path, photos)


@pytest.mark.parametrize(
    ("config", "want"),
    [
        ({}, "01234"),
        ({"label_names": list("abcde")}, "abcde"),
        ({"label_names": {3: "d", 0: "a"}, "label_descriptions": {"d": "x"}}, "a12x4"),
        ({"pretrained_cfg": {"label_names": list("abcde"), "num_classes": 5}}, "abcde"),
    ],
)
def test_timms_labels(tmp_path, config, want):
    by_timm(tmp_path, config=config)
    for path in (tmp_path, tmp_path / "model.safetensors"):
        assert model_file.load(path).labels == list(Classifier(path).labels) == list(want)


@pytest.mark.parametrize(
    ("save", "settings", "cause"),
    [
        (by_timm, {"qk_norm": True}, "model_args.qk_norm must be false"),
        (
            by_timm,
            {"global_pool": "map"},
            "global_pool must be one of token, avg, max, avgmax, not",
        ),
        (by_timm, {"norm_layer": "rmsnorm"}, "norm_layer must be layernorm"),
        (by_timm, {"in_chans": 4}, "in_chans must be 1 or 3"),
        (by_timm, {"name": "vit_base_patch16_clip_quickgelu_224"}, 'not "quick_gelu"'),
        (by_timm, {"data": {"interpolation": "nearest"}}, "interpolation must be"),
        (by_wrapper, {"arguments": {"act_layer": "mish"}}, "act_layer must be"),
        (by_transformers, {"is_causal": True}, "is_causal must be false"),
        (by_transformers, {"head_dim": 8}, "head_dim must be"),
        (by_transformers, {"processor": {"size": 24, "do_pad": True, "pad_size": 32}}, "pad_size"),
    ],
)
def test_what_is_refused_is_named(extattn, tmp_path, save, settings, cause):
    save(tmp_path, **settings)
    assert_refused(extattn, tmp_path, cause)


def test_a_pooling_that_only_the_top_of_the_file_records(extattn, tmp_path):
    for fc_norm in (True, False):
        by_timm(tmp_path, global_pool="avg", fc_norm=fc_norm)
        want = Original(tmp_path).logits(PHOTO)
        edit(tmp_path / "config.json", model_args=SMALL)
        if fc_norm:
            np.testing.assert_allclose(Classifier(tmp_path).logits(PHOTO), want, atol=2e-5)
        else:
            assert_refused(extattn, tmp_path, 'global_pool "avg" unless model_args has it')


def test_the_trainer_takes_a_backbone_with_no_head(tmp_path, photos):
    by_transformers(tmp_path)
    backbone = transformers.ViTModel.from_pretrained(tmp_path)
    backbone.save_pretrained(tmp_path)
    by_timm(tmp_path / "timm", "vit_small_patch14_reg4_dinov2", num_classes=0)
    timms = Original(tmp_path / "timm").model
    for folder, original in (
        (tmp_path, lambda x: backbone(x)[0][:, 0]),
        (tmp_path / "timm", timms),
    ):
        model = model_file.load(folder)
        pixels = torch.rand(2, 3, model.preprocessing.height, model.preprocessing.width)
        assert not model.has_head
        want = original((pixels - model.mean) / model.std)
        torch.testing.assert_close(model.features(pixels), want)
        prepared = (
            torch.tensor(read_image(photos[1][0], model.preprocessing)).permute(2, 0, 1) / 255
        )
        want = original((prepared[None] - model.mean) / model.std).detach()[0]
        np.testing.assert_allclose(Classifier(folder).embed(VIEWS[0]), want, atol=2e-5)


@pytest.mark.parametrize(
    ("tool", "options", "scores"),
    [
        (convert, ["--blocks", "0", "--validation", "0.3", "--model"], "sigmoid"),
        (command, ["--from"], "softmax"),
        (command, ["--backbone"], "softmax"),
        (command, ["--blocks", "0", "--backbone"], "softmax"),
    ],
)
def test_scores_last_as_long_as_the_head_keeps_its_task(tmp_path, photos, tool, options, scores):
    arguments = {"global_pool": "avg", "reg_tokens": 2, "pre_norm": True, "act_layer": "relu"}
    by_wrapper(tmp_path, arguments=arguments, problem_type="multi_label_classification")
    out = tmp_path / "out.safetensors"
    tool.main([str(photos[0]), "--out", str(out), "--epochs", "1", *options, str(tmp_path)])
    trained = model_file.load(out)
    assert [block.activation for block in trained.architecture.blocks[:2]] == ["relu"] * 2
    logits = torch.tensor(trainers_logits(trained, photos[1][:1])[0])
    want = (logits.sigmoid() if scores == "sigmoid" else logits.softmax(0)).sort(descending=True)
    got = [prediction.probability for prediction in Classifier(out)(PHOTO)]
    np.testing.assert_allclose(got, want.values, atol=1e-4)


@pytest.mark.parametrize("problem_type", ["multi_label_classification", "regression"])
def test_distillation_sees_a_shift_that_changes_the_scores(tmp_path, problem_type):
    by_transformers(tmp_path, problem_type=problem_type)
    model, logits = model_file.load(tmp_path), torch.tensor([[3, 2.5, -3]])
    assert model.divergence(logits, logits) == 0
    assert model.divergence(logits + 1, logits) > 0.05
