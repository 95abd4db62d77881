"""The operators keep their tolerance on a real ViT's activations, whose outliers are large."""

import numpy as np
import pytest
import timm
import torch
from saving import VIEWS

import extattn
import reference
from peers.originals import VITS, Original, download


@pytest.fixture(scope="module")
def residual_stream():
    """ViT-Ti's tokens after each block."""
    (name,) = (name for name in VITS if name.startswith("timm"))
    model = Original(download(name)).model
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    outputs = []
    for block in model.blocks:
        block.register_forward_hook(lambda _module, _inputs, y: outputs.append(y.numpy()))
    with torch.no_grad():
        model(torch.stack([transform(view) for view in VIEWS[:2]]))
    return outputs


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("norm", reference.NORMS)
def test_every_block(residual_stream, norm, precision):
    rng = np.random.default_rng(0)
    for x in residual_stream:
        mk, mv = rng.standard_normal((64, 192)), rng.standard_normal((192, 64))
        mk /= (x @ mk.T).std()
        want = reference.external_attention(x, mk, mv, norm=norm)
        for target in set(extattn.targets()) - {"cuda"}:
            op = extattn.ExternalAttention(mk, mv, norm=norm, precision=precision, target=target)
            assert reference.error(op(x), want) < reference.TOLERANCE[precision]
