"""A module keeps its weights packed between calls, and never serves stale ones."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

import extattn.torch as ea
from extattn.torch import serving
from tensors import assert_close, randomised


@pytest.fixture
def packings(monkeypatch):
    forms, packed = [], serving.Packed
    monkeypatch.setattr(serving, "Packed", lambda *a: forms.append(a[0]) or packed(*a))
    return forms


def served(module, x):
    with torch.no_grad():
        return module(x)


def test_weights_are_packed_once_for_each_precision(packings):
    module, x = ea.ExternalAttention(16, 8), torch.randn(2, 20, 16)
    served(module, x), served(module.eval(), x[:1, :7])
    with torch.autocast("cpu"):
        assert served(module, x).dtype == served(module, x).dtype == torch.bfloat16
    assert [form.precision for form in packings] == ["f32", "bf16"]


def remask(module, x):
    prune.random_unstructured(module, "mk", 0.3)
    served(module, x)
    module.mk_mask.copy_(torch.rand_like(module.mk_mask) < 0.5)


def as_plain_tensor(module, x):
    del module.key_bias
    module.key_bias = torch.randn(8)
    served(module, x)
    module.key_bias.normal_()


CHANGES = {
    "through data": lambda module, _: module.mv.data[-1, -1].add_(30),
    "through numpy": lambda module, _: module.value_bias.detach().numpy().fill(2),
    "new data": lambda module, _: setattr(module.mk, "data", torch.randn(16, 8).T),
    "new parameter": lambda module, _: setattr(module, "mk", nn.Parameter(torch.randn(8, 16))),
    "no bias": lambda module, _: setattr(module, "value_bias", None),
    "plain": lambda module, _: setattr(module, "plain", True),
    "state dict": lambda module, _: module.load_state_dict(
        ea.ExternalAttention(16, 8, bias=True, plain=True).state_dict()
    ),
    "growth": lambda module, _: module.grow(4, optimizer=None),
    "parametrisation": lambda module, _: parametrizations.orthogonal(module, "mk"),
    "pruning": remask,
    "plain tensor": as_plain_tensor,
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_is_seen(change):
    module, x = randomised(ea.ExternalAttention(16, 8, bias=True)), torch.randn(2, 20, 16)
    before = served(module, x)
    CHANGES[change](module, x)
    after = served(module, x)
    assert not torch.equal(after, before)
    assert_close(after, module(x))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_module_that_has_served_can_be_copied(clone):
    module, x = ea.HybridAttention(16, 8, sa_heads=2), torch.randn(2, 20, 16)
    want = served(module, x)
    assert torch.equal(served(clone(module), x), want)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sixteen_bit_tensors_give_what_floats_round_to(dtype):
    module, x = ea.ExternalAttention(16, 8, precision="f32"), torch.randn(2, 20, 16).to(dtype)
    assert torch.equal(served(module, x), served(module, x.float()).to(dtype))
