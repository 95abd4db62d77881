"""The kernel path and the autograd path, each against the reference."""

import numpy as np
import pytest
import torch

import cases
import extattn
import extattn.torch as ea
import reference
from hard_inputs import HardInputs
from tensors import array, assert_close, module_for, randomised, tensor


def assert_trains_finitely(module, x, y, mask):
    gradients = torch.autograd.grad(y.square().sum(), [x, *module.parameters()], allow_unused=True)
    assert all(gradient.isfinite().all() for gradient in gradients if gradient is not None)
    if mask is not None:
        of_x = gradients[0].mT if getattr(module, "channels_first", False) else gradients[0]
        assert not of_x[~mask].any()


def run_case(case, random, device, path, **call):
    layout = {"channels_first": True} if case.channels_first else {}
    module = module_for(case.weights, device, **case.options, **layout)
    x, mask = tensor(case.laid_out(random), device).requires_grad_(), tensor(case.mask, device)
    outputs = module(x, mask, **{name: tensor(a, device) for name, a in case.call.items()}, **call)
    outputs = outputs if call else [outputs]
    assert outputs[0].requires_grad == (path == "autograd")
    if path == "autograd":
        assert_trains_finitely(module, x, outputs[0], mask)
    return [array(output) for output in outputs]


@pytest.mark.parametrize("seed", range(100))
def test_random_external_attention(device, path, seed):
    random = np.random.default_rng(seed)
    case = cases.external_case(random)
    extras = {"return_attention": True, "return_used_slots": True}
    y, attention, used = run_case(case, random, device, path, **extras)
    want, want_used = cases.expected_external(case)
    case.assert_gives(y, want)
    np.testing.assert_array_equal(used, want_used)
    cases.assert_attention(case, attention, used)


@pytest.mark.parametrize("seed", range(60))
def test_random_hybrid_attention(device, path, seed):
    random = np.random.default_rng(seed)
    case = cases.hybrid_case(random)
    case.assert_gives(*run_case(case, random, device, path), cases.expected_hybrid(case))


@pytest.mark.parametrize("norm", reference.NORMS)
@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
@pytest.mark.parametrize("active_slots", [None, 3])
def test_the_hybrid_is_any_form_of_ea_plus_self_attention(path, norm, head_mode, active_slots):
    form = {"norm": norm, "heads": 2, "head_mode": head_mode, "eps": 0.1, "bias": True}
    hybrid = randomised(ea.HybridAttention(8, 5, sa_heads=2, gate=True, **form))
    external, x = ea.DynamicEA(8, 5, **form), torch.randn(3, 7, 8)
    external.load_state_dict(hybrid.state_dict(), strict=False)
    low = reference.low_pass(array(x))
    fast = reference.self_attention(array(x) - low, array(hybrid.qkv), array(hybrid.out), 2)
    call = {"active_slots": active_slots, "return_used_slots": True}
    (y, used), (slow, want_used) = hybrid(x, **call), external(torch.tensor(low), **call)
    cases.assert_close(array(y), array(slow) + fast)
    assert torch.equal(used, want_used)


@torch.no_grad()
def test_the_hybrids_attention_stays_with_its_tokens():
    module, x = ea.HybridAttention(8, 5, sa_heads=2), torch.randn(1, 7, 8)
    mask = torch.tensor([[0, 1, 1, 0, 1, 0, 1]]).bool()
    attention = module(x, mask, return_attention=True)[1]
    assert_close(attention[mask][None], module(x[mask][None], return_attention=True)[1])
    assert not attention[~mask].any()


@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("head_mode", reference.HEAD_MODES)
def test_memories_for_each_sample(device, path, random, head_mode, heads):
    x, options = cases.normal(random, 3, 9, 8), {"heads": heads, "head_mode": head_mode}
    pairs = [cases.memories(random, 8, 5, **options) for _ in x]
    mk, mv = (tensor(np.stack(m), device).requires_grad_() for m in zip(*pairs, strict=True))
    bias = cases.normal(random, *mk.shape[1:-1])
    y = ea.external_attention(tensor(x, device), mk, mv, key_bias=tensor(bias, device), **options)
    for b, pair in enumerate(pairs):
        want = reference.external_attention(x[b, None], *pair, key_bias=bias, **options)
        cases.assert_close(array(y[b, None]), want)


class TestHardInputs(HardInputs):
    @pytest.fixture
    def run(self, device, path):
        def run(x, mk, mv, mask=None, **options):
            gate = {name: options.pop(name) for name in list(options) if name.startswith("gate")}
            module = module_for({"mk": mk, "mv": mv} | gate, device, **options)
            x, mask = tensor(x, device).requires_grad_(), tensor(mask, device)
            y = module(x, mask)
            if path == "autograd" and not y.isnan().any():
                assert_trains_finitely(module, x, y, mask)
            return array(y)

        return run


@pytest.mark.parametrize("shape", [(0, 5, 8), (2, 0, 8)])
@pytest.mark.parametrize("window", [None, 1])
def test_empty_input_to_the_gate_and_the_hybrid(device, path, shape, window):
    x = torch.empty(shape, device=device)
    for module in (ea.DynamicEA(8), ea.HybridAttention(8, sa_heads=2, window=window)):
        assert module.to(device)(x).shape == module(x, x[..., 0] > 0).shape == shape


def test_channels_last_stays_channels_last(device, path):
    module = ea.ExternalAttention(8, 4, channels_first=True).to(device)
    x = torch.randn(2, 8, 3, 5, device=device)
    mask = x[:, 0] > 0
    y = module(x.contiguous(memory_format=torch.channels_last), mask)
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert module(x).is_contiguous()
    assert_close(y, module(x, mask.flatten(1)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ({"x": torch.ones(5, 6)}, ValueError, r"\[B, N, D\].*not \[5, 6\]"),
        ({"x": torch.ones(2, 6, 6, 6)}, ValueError, "channels_first=True"),
        ({"x": torch.ones(2, 5, 6).long()}, TypeError, "floats, not torch.int64"),
        ({"mask": torch.ones(2, 5)}, TypeError, "torch.bool, not torch.float32"),
        ({"mask": torch.ones(1, 5).bool()}, ValueError, r"\[2, 5\], not \[1, 5\]"),
        ({"active_slots": [1]}, ValueError, r"\[2\], not \[1\]"),
        ({"active_slots": [1.0, 2.0]}, TypeError, "integers, not torch.float32"),
        ({"active_slots": 5}, ValueError, "active_slots.*5"),
    ],
)
def test_bad_calls(path, call, error, message):
    with pytest.raises(error, match=message):
        ea.ExternalAttention(6, 4)(**{"x": torch.ones(2, 5, 6)} | call)


def test_a_mask_on_a_grid_is_refused(path):
    module = ea.HybridAttention(6, sa_heads=2, over="grid", grid=(1, 5))
    with pytest.raises(ValueError, match="mask"):
        module(torch.ones(2, 5, 6), torch.ones(2, 5).bool())


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.double]
)
def test_the_numpy_operator_takes_any_tensor_as_a_weight(dtype):
    mk, x = torch.randn(4, 8).to(dtype).requires_grad_(), torch.randn(2, 5, 8)
    out = torch.empty_like(x)
    assert extattn.ExternalAttention(mk, mk.T)(x, out=out) is out
    exact = array(mk.double())
    cases.assert_close(array(out), reference.external_attention(array(x), exact, exact.T))
