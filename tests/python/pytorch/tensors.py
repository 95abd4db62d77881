"""Between the NumPy cases and the modules."""

import pytest
import torch
from torch import nn

import cases
import extattn.torch as ea

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

# Each module, and the shape of an input.
MODULES = {
    "external": (lambda: ea.ExternalAttention(12, 5, bias=True, out_channels=7), (3, 6, 12)),
    "multi-head": (
        lambda: ea.MultiHeadEA(12, 5, 4, head_mode="split", norm="slot_softmax_l1", bias=True),
        (3, 6, 12),
    ),
    "dynamic": (lambda: ea.DynamicEA(12, 9, norm="softmax_l1", heads=2), (3, 6, 12)),
    "hybrid": (lambda: ea.HybridAttention(12, 5, sa_heads=2, window=2, sa_bias=True), (3, 6, 12)),
    "grid": (lambda: ea.HybridAttention(12, 5, sa_heads=3, over="grid", grid=[2, 3]), (3, 6, 12)),
    "gated hybrid": (
        lambda: ea.HybridAttention(
            12, 5, sa_heads=2, norm="softmax", heads=3, head_mode="shared", bias=True, gate=True
        ),
        (3, 6, 12),
    ),
    "residual": (lambda: ea.ResidualEA(12, 5).eval(), (3, 12, 2, 3)),
}
GATED = ("dynamic", "gated hybrid")


def randomised(module):
    """With no parameter or statistic left at a value that would hide a mistake."""
    for name, values in module.state_dict().items():
        if name.endswith("running_var"):
            values.uniform_(0.5, 2)
        elif values.ndim == 1:
            values.normal_(std=0.5)
    return module


def tensor(array, device):
    """With the array's strides."""
    if array is None:
        return None
    given = torch.from_numpy(array)
    return torch.empty_strided(given.shape, given.stride(), dtype=given.dtype, device=device).copy_(
        given
    )


def array(tensor):
    return tensor.detach().cpu().numpy()


def assert_close(got, want):
    assert got.shape == want.shape
    cases.assert_close(*(array(t.flatten(2)) for t in (got, want)))


def module_for(weights, device, **options):
    """With the reference's formula, and so with mv as it is."""
    mk, mv = weights["mk"], weights["mv"]
    scale_by_tokens = options.pop("scale_by_tokens", False)
    full = options.get("head_mode", "full") == "full"
    channels, slots = (
        mk.shape[-1] * (1 if full else options["heads"]),
        cases.slots_of(mk, **options),
    )
    if "qkv" in weights:
        module = ea.HybridAttention(channels, slots, gate="gate_weight" in weights, **options)
    else:
        kind = ea.DynamicEA if "gate_weight" in weights else ea.ExternalAttention
        module = kind(channels, slots, out_channels=len(mv) if full else None, **options)
    module.plain = True
    module.form = module.form._replace(scale_by_tokens=scale_by_tokens)
    for name, values in weights.items():
        setattr(module, name, nn.Parameter(tensor(values, device)))
    return module
