"""Tiny ViTs with random weights, saved by transformers and timm themselves."""

import json

import timm
import torch
import transformers
from PIL import Image

from paths import CAT

PHOTO = Image.open(CAT)
VIEWS = [
    PHOTO,
    PHOTO.rotate(90, expand=True),
    PHOTO.crop((60, 30, 301, 222)),
    PHOTO.resize((999, 700)),
]
SMALL = {"embed_dim": 24, "depth": 2, "num_heads": 2, "img_size": 48, "num_classes": 5}


def scrambled(model):
    """As it is made, a model's biases are zero and its attention is uniform."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return model.eval()


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def by_timm(folder, name="vit_tiny_patch16_224", data=None, config=None, **arguments):
    model = scrambled(timm.create_model(name, **SMALL | arguments))
    timm.models.save_for_hf(model, folder, config, data_config=data, safe_serialization=True)


def by_transformers(folder, processor=None, dtype=torch.float32, old_names=True, **settings):
    sizes = {"hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 2, "image_size": 32, "patch_size": 8, "num_labels": 3}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes | settings))
    scrambled(model).to(dtype).save_pretrained(folder, save_original_format=old_names)
    transformers.ViTImageProcessor(size=32).save_pretrained(folder)
    edit(folder / "preprocessor_config.json", **processor or {})


def by_wrapper(folder, name="vit_tiny_patch16_224", old_names=True, arguments=None, **settings):
    """A timm model as transformers saves it."""
    arguments = SMALL | (arguments or {})
    data = {"input_size": [3, 48, 48], "crop_pct": 0.9, "mean": [0.1, 0.5, 0.3]}
    config = transformers.TimmWrapperConfig(
        architecture=name,
        **{"num_labels": arguments.pop("num_classes"), "pretrained_cfg": data} | settings,
        model_args=arguments,
    )
    model = scrambled(transformers.TimmWrapperForImageClassification(config))
    model.save_pretrained(folder, save_original_format=old_names)
