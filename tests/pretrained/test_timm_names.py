"""A folder records only the name of timm's architecture, so extattn must know what each implies."""

import json
import re

import numpy as np
import pytest
import timm
import torch
from saving import PHOTO, scrambled
from timm.layers import Attention, LayerNorm, Mlp
from timm.models.vision_transformer import Block, VisionTransformer

from extattn import Classifier

VITS = timm.list_models(module=["vision_transformer", "deit"])
# Most names come in several sizes of image, which change nothing else.
ONE_OF_EACH = {re.sub(r"_(?!512)\d{3}$", "", name): name for name in VITS}


def is_plain(model):
    block = model.blocks[0]
    return (
        type(model) is VisionTransformer
        and model.attn_pool is None
        and type(block) is Block
        and (type(block.attn), type(block.mlp), type(block.norm1)) == (Attention, Mlp, LayerNorm)
        and type(block.mlp.act) is torch.nn.GELU
        and type(block.mlp.norm) is torch.nn.Identity
    )


def assert_same_logits(folder, name, side, **arguments):
    model = timm.create_model(name, img_size=side, num_classes=3, weight_init="skip", **arguments)
    # Small tokens make the norms' epsilon count.
    for parameter in scrambled(model).patch_embed.parameters():
        parameter.data *= 1e-3
    timm.models.save_for_hf(model, folder, data_config={"img_size": side}, safe_serialization=True)
    data = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=data))
    with torch.no_grad():
        want = model(transform(PHOTO)[None])[0]
    np.testing.assert_allclose(Classifier(folder).logits(PHOTO), want, atol=1e-4, rtol=0)


def refusal(folder, name):
    (folder / "config.json").write_text(json.dumps({"architecture": name}))
    with pytest.raises(ValueError, match=folder.name) as refused:
        Classifier(folder)
    return str(refused.value)


@pytest.mark.parametrize("name", ONE_OF_EACH.values())
def test_a_vision_transformer(tmp_path, name):
    with torch.device("meta"):
        first = timm.create_model(name, depth=1, weight_init="skip")
    if not is_plain(first):
        assert f'"{name}" is not supported' in refusal(tmp_path, name)
        return
    # Whole, the larger ones would take gigabytes: first the depth and the heads, then the width.
    patch, heads = first.patch_embed.patch_size[0], first.blocks[0].attn.num_heads
    assert_same_logits(tmp_path, name, 2 * patch, embed_dim=3 * heads)
    assert f"implies [{first.embed_dim},3,{patch},{patch}]" in refusal(tmp_path, name)


def test_no_other_model_is_taken_for_one(tmp_path):
    # test_cnns.py checks these.
    cnns = timm.list_models(["resne*", "wide_resnet*", "mobilenetv3*", "mobilevit_*"])
    for name in {*timm.list_models()} - {*VITS, *cnns}:
        assert f'"{name}" is not supported' in refusal(tmp_path, name)
