"""Every way of differentiating, and the slope of the L2 step."""

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

import extattn.torch as ea
import reference
from tensors import GATED, MODULES, assert_close, randomised


@pytest.fixture(params=MODULES)
def name(request):
    return request.param


@pytest.fixture
def module(name):
    return randomised(MODULES[name][0]()).requires_grad_(False)


@pytest.fixture
def x(name):
    return torch.randn(MODULES[name][1])


def by_dual_numbers(function, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent


def test_forward_mode_agrees_with_reverse_mode(module, x):
    tangent = torch.randn_like(x)
    jacobian = torch.func.jacrev(module)(x)
    want = torch.tensordot(jacobian, tangent, x.ndim)
    assert_close(torch.autograd.functional.jvp(module, x, tangent)[1], want)
    with torch.no_grad():
        assert_close(by_dual_numbers(module, x, tangent), want)
        assert_close(torch.func.jvp(module, (x,), (tangent,))[1], want)


def test_forward_mode_follows_a_memory():
    x, mk, mv = torch.randn(2, 5, 8), torch.randn(4, 8), torch.randn(8, 4)
    got = by_dual_numbers(lambda mv: ea.external_attention(x, mk, mv), mv, 2 * mv)
    assert_close(got, 2 * ea.external_attention(x, mk, mv))


def test_second_derivatives(name, module, x):
    call = {"active_slots": 4} if name in GATED else {}  # the gate is a step function
    if name not in ("grid", "residual"):
        call["mask"] = torch.arange(6) < torch.tensor([[6], [2], [0]])
    module, x = module.double(), x.double().requires_grad_()
    assert torch.autograd.gradgradcheck(
        lambda x: module(x, **call), x, fast_mode=True, check_fwd_over_rev=True
    )


@pytest.mark.parametrize("window", [None, 1])
def test_every_hessian_of_a_masked_hybrid(window):
    module, x = ea.HybridAttention(4, 3, sa_heads=2, window=window), torch.randn(1, 4, 4)

    def loss(x):
        return module(x, torch.tensor([[1, 0, 1, 1]]).bool()).square().sum()

    want = torch.func.hessian(loss)(x)
    for outer in ("reverse-mode", "forward-mode"):
        options = {"vectorize": True, "outer_jacobian_strategy": outer}
        torch.testing.assert_close(torch.autograd.functional.hessian(loss, x, **options), want)


def test_vmap(module, x):
    assert_close(torch.func.vmap(module)(x[:, None])[:, 0], module(x))


def test_a_program_that_was_exported_without_gradients_has_them():
    module, x = ea.ExternalAttention(8, 4).requires_grad_(False), torch.randn(2, 5, 8)
    program = torch.export.export(module, (x,)).module()
    assert "extattn.attention" in program.code
    assert_close(*(by_dual_numbers(f, x, x.flip(1)) for f in (program, module)))
    assert_close(*(torch.func.vmap(f)(x[None])[0] for f in (program, module)))
    x.requires_grad_()
    assert_close(*(torch.autograd.grad(f(x).square().sum(), x)[0] for f in (program, module)))


@pytest.mark.parametrize("size", [0, 1e-14])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_scores_shorter_than_the_floor_have_no_gradient(size, dtype):
    module, x = ea.MultiHeadEA(8, 4, 2).to(dtype), torch.randn(2, 6, 8, dtype=dtype)
    x[:, :2] *= size
    (gradient,) = torch.autograd.grad(
        module(x.requires_grad_()).square().sum(), x, create_graph=True
    )
    assert not gradient[:, :2].any()
    assert gradient[:, 2:].any(2).all()
    seconds = torch.autograd.grad(gradient.square().sum(), [x, *module.parameters()])
    assert all(second.isfinite().all() for second in seconds)


@pytest.mark.parametrize("norm", reference.NORMS)
@pytest.mark.parametrize("kind", [ea.ExternalAttention, ea.DynamicEA, ea.HybridAttention])
def test_zero_tokens_do_not_overflow_fp16_training(norm, kind):
    options = {"sa_heads": 2} if kind is ea.HybridAttention else {}
    model = nn.Sequential(nn.Linear(16, 16), kind(16, 8, norm=norm, **options))
    nn.init.zeros_(model[0].bias)
    x = torch.randn(2, 24, 16)
    x[:, -4:] = 0
    with torch.autocast("cpu", torch.float16):
        loss = (model(x).float() - x).square().mean()
    (1024 * loss).backward()
    assert all(p.grad.abs().max() < 1e4 for p in model.parameters())
