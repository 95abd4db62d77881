"""A ViT at another size has its positions resampled, each as its own library does it."""

import numpy as np
import pytest
import timm
import torch
import transformers
from saving import SMALL, VIEWS, by_timm, by_transformers

from extattn import Classifier
from peers.originals import Original


@pytest.mark.parametrize("size", [16, 53, 80])
@torch.no_grad()
def test_transformers(tmp_path, size):
    by_transformers(tmp_path)
    pixels = transformers.ViTImageProcessorPil(size=size)(VIEWS, return_tensors="pt").pixel_values
    want = Original(tmp_path).model(pixels, interpolate_pos_encoding=True).logits
    np.testing.assert_allclose(Classifier(tmp_path, size=size).logits(VIEWS), want, atol=2e-5)


@pytest.mark.parametrize("size", [32, 70, 96])
@torch.no_grad()
def test_timm(tmp_path, size):
    by_timm(tmp_path, data={"img_size": SMALL["img_size"]})
    model = Original(tmp_path).model
    model.set_input_size(img_size=size)
    settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, size, size)}
    want = model(torch.stack([timm.data.create_transform(**settings)(view) for view in VIEWS]))
    np.testing.assert_allclose(Classifier(tmp_path, size=size).logits(VIEWS), want, atol=2e-5)


@pytest.mark.parametrize(("patch", "cause"), [(16, "does not fit"), ((8, 16), "than one patch")])
def test_a_size_below_one_patch_is_refused(tmp_path, patch, cause):
    by_timm(tmp_path, patch_size=patch)
    with pytest.raises(ValueError, match=cause):
        Classifier(tmp_path, size=12)
