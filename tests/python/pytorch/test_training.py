"""Gradients, initialisation, freezing and growth."""

import pytest
import torch

import extattn.torch as ea
import reference
from tensors import GATED, MODULES, assert_close, randomised


def assert_gradcheck(module, x, **call):
    smooth = {n: p for n, p in module.double().named_parameters() if "gate" not in n}

    def function(x, *values):
        return torch.func.functional_call(module, dict(zip(smooth, values, strict=True)), x, call)

    assert torch.autograd.gradcheck(
        function, (x.double().requires_grad_(), *smooth.values()), fast_mode=True
    )


@pytest.mark.parametrize("name", MODULES)
def test_gradcheck_of_each_module(name):
    build, shape = MODULES[name]
    call = {"active_slots": 4} if name in GATED else {}  # the gate is a step function
    assert_gradcheck(randomised(build()), torch.randn(shape), **call)


MASK = torch.tensor([[1, 0, 1, 1, 0], [0] * 5, [1] * 5]).bool()


@pytest.mark.parametrize("norm", reference.NORMS)
@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
@pytest.mark.parametrize("eps", [0.0, 0.1])
def test_gradcheck_with_padding_and_unused_slots(norm, head_mode, eps):
    module = ea.MultiHeadEA(6, 4, 2, norm=norm, head_mode=head_mode, eps=eps, bias=True)
    assert_gradcheck(randomised(module), torch.randn(3, 5, 6), mask=MASK, active_slots=[2, 1, 4])


@pytest.mark.parametrize("window", [None, 1])
def test_gradcheck_of_the_hybrid_with_padding(window):
    module = ea.HybridAttention(6, 4, sa_heads=2, window=window)
    assert_gradcheck(module, torch.randn(3, 5, 6), mask=MASK)


@pytest.mark.parametrize("norm", reference.NORMS)
@pytest.mark.parametrize("wanted", [3, 14])
def test_the_gate_learns_how_many_slots_help(norm, wanted):
    module, x = ea.DynamicEA(32, 16, norm=norm), torch.randn(8, 20, 32)
    with torch.no_grad():
        target = module(x, active_slots=wanted)
    module.freeze()
    optimizer = torch.optim.Adam([module.gate_bias], 0.05)
    for _ in range(80):
        y, used = module(x, return_used_slots=True)
        optimizer.zero_grad()
        (y - target).square().sum().backward()
        optimizer.step()
    assert abs(used.float().mean() - wanted) < 2
    assert module.gate_weight.grad.any()


@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
def test_orthogonal_memories(head_mode):
    module = ea.MultiHeadEA(32, 4, 2, head_mode=head_mode, init="orthogonal")
    for rows in (module.mk, module.mv.mT):
        gram = rows @ rows.mT
        torch.testing.assert_close(gram, torch.eye(gram.shape[-1]).expand_as(gram))


def train(module, optimizer, x, steps=1):
    for _ in range(steps):
        optimizer.zero_grad(set_to_none=False)
        loss = (module(x) - x).square().mean()
        loss.backward()
        optimizer.step()
    return loss


def test_frozen_memories_stay_while_the_rest_trains():
    module, x = ea.HybridAttention(8, 4, sa_heads=2), torch.randn(2, 5, 8)
    optimizer = torch.optim.AdamW(module.parameters())

    def moved():
        before = {name: value.clone() for name, value in module.state_dict().items()}
        train(module, optimizer, x)
        return {
            name for name, value in module.state_dict().items() if (value != before[name]).any()
        }

    assert moved() == {"mk", "mv", "qkv", "out"}
    module.freeze()
    assert moved() == {"qkv", "out"}
    module.freeze(False)
    assert moved() == {"mk", "mv", "qkv", "out"}


@pytest.mark.parametrize("norm", reference.NORMS)
@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
def test_growth_keeps_the_old_slots_and_nearly_the_output(device, norm, head_mode):
    module = ea.MultiHeadEA(16, 16, 2, norm=norm, head_mode=head_mode, bias=True).to(device)
    x = torch.randn(2, 30, 16, device=device)
    before = randomised(module)(x)
    module.grow(2, optimizer=None)
    assert module.slots == 18
    assert_close(module(x, active_slots=16), before)
    allowed = {"softmax": 1e-6, "l2_softmax": 1e-3}.get(norm, 2 / 16)
    with torch.no_grad():
        assert (module(x) - before).norm() < allowed * before.norm()


@pytest.mark.parametrize(
    "make", [torch.optim.Adam, torch.optim.Adafactor, lambda p: torch.optim.SGD(p, 0.1, 0.9)]
)
def test_the_optimiser_goes_on_training_every_slot(make):
    module, x = ea.MultiHeadEA(8, 3, 2, norm="softmax_l1"), torch.randn(4, 10, 8)
    optimizer = make(module.parameters())
    loss = train(module, optimizer, x, 5)  # keeps the old graph alive, as a training loop does
    module.grow(2, optimizer=optimizer)
    before = module.mk.detach().clone(), module.mv.detach().clone()
    assert train(module, optimizer, x, 30) < loss
    assert (module.mk != before[0]).all()
    assert (module.mv != before[1]).all()
    assert set(optimizer.state) == set(module.parameters())


def test_adam_keeps_its_state_and_its_step_length():
    module, x = ea.MultiHeadEA(8, 3, 2, norm="softmax"), torch.randn(4, 10, 8)
    optimizer = torch.optim.Adam(module.parameters())
    train(module, optimizer, x, 5)
    old = {key: optimizer.state[module.mv][key].view(8, 2, 3) for key in ("exp_avg", "exp_avg_sq")}
    module.grow(1, optimizer=optimizer)
    state = optimizer.state[module.mv]
    assert state["step"] == 5
    for key, added in (("exp_avg", torch.zeros(8, 2)), ("exp_avg_sq", old["exp_avg_sq"].mean(2))):
        assert torch.equal(state[key].view(8, 2, 4), torch.cat([old[key], added[..., None]], 2))


def test_growth_when_the_loss_stalls():
    model = torch.nn.Sequential(ea.ExternalAttention(8, 4), ea.ExternalAttention(8, 4))
    model[1].freeze()
    optimizer = torch.optim.Adam(model.parameters())
    growth = ea.GrowOnPlateau(model, optimizer, slots=3, max_slots=9, patience=1)
    losses = [3, 2, 2, 1, 1, 0.9999, *[1] * 6]
    grown = [(step, model[0].slots) for step, loss in enumerate(losses) if growth.step(loss)]
    assert grown == [(5, 7), (8, 9)]
    assert model[1].slots == 4
    assert optimizer.param_groups[0]["params"][0] is model[0].mk
