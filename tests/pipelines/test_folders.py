"""--model with the folders of transformers and timm, and --labels."""

import functools

import numpy as np
import pytest
from safetensors.numpy import load_file

import checkpoints
import model_files
import reference
from checkpoints import LABELS, LAYOUTS, NAMES, NUMBERS
from paths import CAT


@pytest.fixture
def checkpoint(tmp_path):
    return functools.partial(checkpoints.write, tmp_path)


@pytest.fixture
def classify(extattn, tmp_path):
    def run(*options, model=tmp_path):
        return extattn("classify", CAT, "--json", "--top", 99, "--model", model, *options)

    return run


def assert_gives(result, labels, want):
    got = model_files.probabilities(result, labels)
    np.testing.assert_allclose(got, want, rtol=reference.TOLERANCE["f32"])


def assert_refused(result, path, cause):
    assert (result.status, result.stdout) == (1, "")
    assert result.stderr.startswith(f"extattn: {path}: ")
    assert cause in result.stderr


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_or_its_weights_file(checkpoint, classify, tmp_path, layout, dtype):
    want = checkpoint(layout, dtype)
    assert_gives(classify(), LABELS[layout], want)
    assert_gives(classify(model=tmp_path / "model.safetensors"), LABELS[layout], want)


@pytest.mark.parametrize(
    ("problem_type", "logits", "want"),
    [
        (None, [3, 2.5, -3], [0.6215004, 0.376959, 0.0015405]),
        ("multi_label_classification", [3, 2.5, -3], [0.9525741, 0.9241418, 0.0474259]),
        ("multi_label_classification", [1e4, -1e4], [1, 0]),
        ("regression", [3, 2.5, -3], [3, 2.5, -3]),
        (None, [-3], [0.0474259]),
        ("regression", [-3], [-3]),
    ],
)
def test_scores_follow_the_problem_type(checkpoint, classify, tmp_path, problem_type, logits, want):
    checkpoint("transformers", problem_type=problem_type, id2label=None, num_labels=len(logits))
    path = tmp_path / "model.safetensors"
    head = {"classifier.weight": np.zeros((len(logits), 48)), "classifier.bias": np.array(logits)}
    model_files.write(path, {}, load_file(path) | head)
    assert_gives(classify(), NUMBERS[: len(logits)], want)


def test_timms_names_and_descriptions(checkpoint, classify):
    want = checkpoint("timm", label_names=NAMES, label_descriptions={"b": "bee"})
    assert_gives(classify(), ["a", "bee", *NAMES[2:]], want)


@pytest.mark.parametrize(
    ("start", "newline", "end"),
    [("", "\n", ""), ("\ufeff", "\r\n", "\r\n\r\n"), ("", "\r", "\r"), ("", " \n", "\n \n")],
)
def test_text_files_as_editors_save_them(checkpoint, classify, tmp_path, start, newline, end):
    want = checkpoint("transformers")
    labels = [f"é {name}, 猫" for name in NAMES]
    (tmp_path / "labels.txt").write_text("\n".join(labels), encoding="utf-8")
    for name in ("labels.txt", "config.json", "preprocessor_config.json"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        (tmp_path / name).write_bytes((start + text.replace("\n", newline) + end).encode())
    assert_gives(classify("--labels", tmp_path / "labels.txt"), labels, want)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\nb\n", "each of the model's 7 classes, not 2"),
        (b"a\n" * 8, "7 classes, not 8"),
        (b"a\n\nb\nc\nd\ne\nf\n", "line 2 is blank"),
        ("\n".join(NAMES).encode("utf-16"), "UTF-16"),
        ("é\n".encode("latin-1") * 7, "must be UTF-8"),
        (b"", "empty"),
    ],
)
def test_labels_that_are_wrong(checkpoint, classify, tmp_path, data, cause):
    checkpoint("timm")
    path = tmp_path / "labels.txt"
    path.write_bytes(data)
    assert_refused(classify("--labels", path), path, cause)


@pytest.mark.parametrize(
    ("layout", "change", "cause"),
    [
        ("timm", {"architecture": "convnext_tiny"}, '"convnext_tiny" is not supported'),
        ("timm", {"architecture": "vit_base_patch16_rope_224"}, '"vit_base_patch16_rope_224"'),
        ("timm", {"architecture": "vit_base_patch16_siglip_224"}, 'not "map"'),
        ("timm", {"model_args": {"act_layer": "mish"}}, "act_layer must be"),
        ("timm", {"model_args": {"block_fn": "other"}}, '"block_fn"'),
        ("timm", {"pretrained_cfg": {"label_offset": 1}}, "label_offset must be 0"),
        ("transformers", {"problem_type": "ranking"}, 'not "ranking"'),
        ("transformers", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("transformers", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("transformers", {"transformers_weights": "best.safetensors"}, '"best.safetensors"'),
        ("transformers", {"architectures": None, "model_type": "swin"}, '"swin" is not supported'),
        ("transformers", {"hidden_act": "gelu_new"}, 'not "gelu_new"'),
        ("transformers", {"id2label": {"1": "a"}}, 'id2label has no "0"'),
    ],
)
def test_another_architecture_is_refused(checkpoint, classify, tmp_path, layout, change, cause):
    checkpoint(layout, **change)
    assert_refused(classify(), tmp_path / "config.json", cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"size": 64}, "it makes images of 64 x 64, but the model takes 40 x 40"),
        ({"resample": 0}, "resample must be"),
        ({"do_resize": None}, "do_resize must be true"),
        ({"size": {"shortest_edge": 40}}, "unless do_center_crop is true"),
        ({"size": {"max_height": 40, "max_width": 40}}, '"max_height"'),
        ({"image_processor_type": "DeiTImageProcessor"}, '"DeiTImageProcessor"'),
        ({"size": 32, "do_center_crop": True, "crop_size": 40}, "no larger than size"),
    ],
)
def test_other_preprocessing_is_refused(checkpoint, classify, tmp_path, change, cause):
    checkpoint("transformers", file="preprocessor_config.json", **change)
    assert_refused(classify(), tmp_path / "preprocessor_config.json", cause)


@pytest.mark.parametrize(
    ("layout", "change", "cause"),
    [
        ("timm", {"model_args": None}, "tensor patch_embed.proj.weight has the shape [48,3,8,8]"),
        ("timm", {"architecture": "deit3_tiny_patch16_224"}, '"deit3_tiny_patch16_224"'),
        ("timm", {"global_pool": "avg"}, 'global_pool "avg" unless model_args has it'),
        ("transformers", {"qkv_bias": False}, "key.bias has no place"),
        ("timm", {"num_classes": 8}, "head.weight has the shape [7,48], but the configuration"),
        (
            "transformers",
            {"num_hidden_layers": 3},
            "layer.2.layernorm_before.weight is missing",
        ),
        ("transformers", {"num_hidden_layers": 1}, "has no place in the architecture"),
        ("transformers", {"num_attention_heads": 5}, "heads (5) must divide channels (48)"),
    ],
)
def test_a_configuration_that_disagrees(checkpoint, classify, tmp_path, layout, change, cause):
    checkpoint(layout, **change)
    assert_refused(classify(), tmp_path / "model.safetensors", cause)


def test_an_adapter_is_not_passed_over(checkpoint, classify, tmp_path):
    checkpoint("transformers")
    (tmp_path / "adapter_config.json").write_text("{}")
    assert_refused(classify(), tmp_path / "adapter_config.json", "merge it")


def test_files_that_are_missing(checkpoint, classify, tmp_path):
    checkpoint("transformers")
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    assert_refused(classify(), tmp_path, "no model.safetensors, and pytorch_model.bin is a pickle")
    (tmp_path / "preprocessor_config.json").unlink()
    assert_refused(classify(), tmp_path / "preprocessor_config.json", "No such file")
