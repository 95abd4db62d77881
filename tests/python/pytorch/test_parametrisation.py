"""What makes the modules learn, and their export to the operators."""

import numpy as np
import pytest
import torch

import cases
import extattn.torch as ea
import reference
from tensors import MODULES, array, assert_close, randomised

SHRINKING = ("l2_softmax", "softmax", "slot_softmax_l1")


@pytest.mark.parametrize("norm", reference.NORMS)
@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
def test_it_is_the_reference_times_the_live_count_with_mv_centred(device, path, norm, head_mode):
    form = {"norm": norm, "heads": 2, "head_mode": head_mode}
    module = randomised(ea.ExternalAttention(8, 5, bias=True, **form))
    x, mask = torch.randn(3, 9, 8), torch.arange(9) < torch.tensor([[9], [4], [0]])
    weights = {name: array(p).astype(float) for name, p in module.named_parameters()}
    mv, want = weights.pop("mv"), np.zeros(x.shape)
    for b, live in enumerate((9, 4)):
        centred = mv - mv.mean(-1, keepdims=True) * (1 - 1 / mv.shape[-1])
        values = live * centred if norm in SHRINKING else mv
        want[b, :live] = reference.external_attention(
            array(x[b, None, :live]), mv=values, **weights, **form
        )
    x[~mask] = torch.nan
    y = module.to(device)(x.to(device), mask.to(device))
    cases.assert_close(array(y), want, array(mask))


def branch_of_a_hybrid(norm):
    module = ea.HybridAttention(32, sa_heads=2, window=1, norm=norm)
    module.out.data.zero_()
    return module


@pytest.mark.parametrize("norm", SHRINKING)
@pytest.mark.parametrize(
    "build",
    [
        lambda norm: ea.ExternalAttention(32, norm=norm),
        lambda norm: ea.MultiHeadEA(32, 16, 4, norm=norm),
        lambda norm: ea.DynamicEA(32, norm=norm),
        branch_of_a_hybrid,
    ],
)
@torch.no_grad()
def test_the_output_keeps_its_size_and_differs_between_tokens(build, norm):
    module = build(norm)
    short, long = module(torch.randn(8, 32, 32)), module(torch.randn(1, 16384, 32))
    assert 0.05 < long.std() < 2
    assert 0.6 < short.std() / long.std() < 1.6
    assert long.var(1).mean() > 0.3 * long.square().mean()


@pytest.mark.parametrize("kind", [ea.ExternalAttention, ea.DynamicEA])
@pytest.mark.parametrize("slots", [8, 512])
def test_a_step_barely_moves_what_all_tokens_share(kind, slots):
    module, x = kind(16, slots), torch.randn(2, 16, 16)
    before = module(x).mean()
    before.backward()
    torch.optim.Adam([module.mv], 0.01).step()
    assert 0.005 < before - module(x).mean() < 0.03


@pytest.mark.parametrize("norm", SHRINKING)
@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
def test_what_a_gated_layers_tokens_share_does_not_depend_on_the_slot_count(path, norm, head_mode):
    module = ea.DynamicEA(8, 6, norm=norm, heads=2, head_mode=head_mode, bias=True)
    x, counts = torch.randn(3, 7, 8), [1, 4, 6]
    y = randomised(module)(x, active_slots=counts)
    torch.testing.assert_close(y.mean(1), module(x, active_slots=6).mean(1))
    assert_close(torch.from_numpy(module.to_operator()(x, active_slots=counts)), y)


def test_a_gated_layer_that_no_operator_matches_is_refused():
    with pytest.raises(ValueError, match="needs eps up to"):
        ea.DynamicEA(8, norm="slot_softmax_l1", eps=0.01).to_operator()


def test_plain_gives_the_operators_formula(path):
    module, x = ea.ExternalAttention(8, 4, plain=True), torch.randn(2, 5, 8)
    assert_close(module(x), ea.external_attention(x, module.mk, module.mv))
    assert set(module.state_dict()) == {"mk", "mv"}
    scaled = ea.external_attention(x, module.mk, module.mv, scale_by_tokens=True)
    assert_close(scaled, 5 * module(x))


@pytest.mark.parametrize("name", sorted(MODULES.keys() - {"residual"}))
def test_the_exported_operator_gives_the_modules_output(name):
    build, shape = MODULES[name]
    module, x = randomised(build()), torch.randn(shape)
    mask = None if name == "grid" else x[..., 0] > -0.5
    operator = module.to_operator(threads=1)
    assert_close(torch.from_numpy(operator(x, mask=mask)), module(x, mask))


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("slots", [64, 256])
@torch.no_grad()
def test_narrow_kernels_keep_what_differs_between_tokens(precision, slots):
    module, x = ea.ExternalAttention(64, slots), torch.randn(2, 200, 64)
    want = module(x)
    module.precision = precision
    assert reference.error(array(module(x)), array(want)) < reference.TOLERANCE[precision]


def test_a_folded_block_keeps_its_formula_through_a_state_dict():
    first, second = (randomised(ea.ResidualEA(8, 5, norm="softmax")).eval() for _ in range(2))
    folded, x = second.folded(), torch.randn(2, 8, 3, 4)
    folded.load_state_dict(first.folded().state_dict())
    assert_close(folded(x), first(x))
