"""extattn.torch.accelerate, against the model that it was given."""

import copy
import io

import pytest
import torch
from torch import nn

import extattn.torch as ea
from by_hand import FORMS, NEAR_MISSES, Layer, default, double, images, linears, masked, tokens
from extattn.torch import launch, serving


@pytest.fixture(autouse=True)
def _fresh_graphs():
    torch.compiler.reset()


@pytest.fixture
def calls(monkeypatch):
    """Which ways into the kernels were taken."""
    seen = []

    def watch(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: (seen.append(name), function(*a, **k))[1])

    watch(serving.Packed, "__call__")
    watch(launch, "forward")
    watch(launch, "backward")
    return seen


def accelerated(model, inputs, **options):
    findings = []
    return ea.accelerate(model, inputs, report=findings.append, **options), findings


def assert_close(got, want, tolerance=1e-4):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert (got - want).norm() <= tolerance * want.norm()


@torch.no_grad()
def assert_serves(fast, model, inputs, tolerance=1e-4):
    assert_close(fast(*inputs), model(*inputs), tolerance)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_found_and_serves_any_size(calls, name):
    build, inputs, found = FORMS[name]
    model = build().eval()
    fast, (finding,) = accelerated(model, inputs(2, 9))
    assert finding.is_replaced, finding
    assert found in finding.detail
    for size in ((2, 9), (3, 14), (5, 7), (1, 20)):
        calls.clear()
        assert_serves(fast, model, inputs(*size))
        assert calls, size


@pytest.mark.parametrize("name", FORMS)
def test_each_form_trains_through_the_kernels(calls, name):
    build, inputs, _ = FORMS[name]
    model = build()
    if name == "eamlp":
        model.drop.p = 0
    fast = ea.accelerate(model, inputs(1, 9))
    assert fast.training
    assert list(fast.state_dict()) == list(model.state_dict())
    x, *others = inputs(3, 11)

    def gradients(module):
        y = module(x.requires_grad_(), *others)
        loss = (y * torch.linspace(-9, 9, y.numel()).sin().view(y.shape)).sum()
        return torch.cat(
            [g.flatten() for g in torch.autograd.grad(loss, [x, *module.parameters()])]
        )

    assert_close(gradients(fast), gradients(model))
    assert "backward" in calls


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left_with_its_reason(calls, name):
    build, inputs, reason = NEAR_MISSES[name]
    model, given = build(), inputs(2, 9)
    fast, (finding,) = accelerated(model, given)
    assert not finding.is_replaced
    assert reason in finding.detail
    assert torch.equal(fast(*given), model(*given))
    assert not calls


def test_folded_weights_never_go_stale():
    model, given = FORMS["eanet"].build().eval(), images(2, 6)
    fast = ea.accelerate(model, given)
    for each in (*model.parameters(), *model.conv2[1].buffers()):
        each.data[..., 0 if each.ndim else None] += 1
        assert_serves(fast, model, given)
    other = FORMS["eanet"].build().eval()
    fast.load_state_dict(other.state_dict(), assign=True)
    assert_serves(fast, other, given)


def test_the_example_changes_nothing():
    model = FORMS["eanet"].build()
    before, given = copy.deepcopy(model.state_dict()), images(2, 6)
    random = torch.get_rng_state()
    ea.accelerate(model, given)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random)
    assert "forward" not in vars(model)


def test_batch_norm_learns_its_statistics_in_training():
    model, given = FORMS["eanet"].build(), images(2, 6)
    plain, fast = copy.deepcopy(model), ea.accelerate(model, given)
    assert_serves(fast, plain, given)
    torch.testing.assert_close(fast.state_dict(), plain.state_dict())


def test_dropout_is_the_kernels_and_only_trains(calls):
    model, given = FORMS["eamlp"].build(), tokens(2, 30)
    fast = ea.accelerate(model, given)
    with torch.no_grad():
        draws = torch.stack([fast(*given) for _ in range(300)])
        assert calls.count("forward") >= 300
        assert not torch.equal(draws[0], draws[1])
        assert_close(draws.mean(0), model.eval()(*given), 0.03)
    assert_serves(fast.eval(), model, given)


class Moody(nn.Module):
    """Its own control flow depends on the data."""

    def __init__(self):
        super().__init__()
        self.good = nn.ModuleList(FORMS[name].build() for name in ("default", "default", "eamlp"))
        self.broken = Layer(self.interrupted, **linears())

    @staticmethod
    def interrupted(m, x):
        scores = m.mk(x)
        if x.sum() > 1e9:
            return x
        return m.mv(double(scores, 1, 2))

    def forward(self, x):
        for layer in self.good:
            x = x + layer(x) if x.abs().max() < 1e9 else x
        return self.broken(x)


def test_what_cannot_be_traced_is_left_and_the_rest_is_not():
    model = Moody().eval()
    fast, findings = accelerated(model, tokens(2, 9))
    assert [(each.module, each.is_replaced) for each in findings] == [
        *((f"good.{index}", True) for index in range(3)),
        ("broken", False),
    ]
    assert str(findings[-1]) == "broken: left: it cannot be traced in one piece"
    assert_serves(fast, model, tokens(3, 5))


def test_layers_outside_the_module_are_folded_and_each_only_once():
    layers = [
        nn.Linear(12, 12),
        FORMS["default"].build(),
        nn.Linear(12, 12),
        FORMS["no eps"].build(),
    ]
    model = nn.Sequential(*layers).eval()
    fast, findings = accelerated(model, tokens(2, 9))
    assert all(each.is_replaced for each in findings)
    assert [each.detail.endswith("2 layers folded in") for each in findings] == [True, False]
    assert_serves(fast, model, tokens(3, 5))


@pytest.mark.parametrize(
    "after",
    [
        lambda x, y: torch.relu(x + y),
        lambda x, y: nn.ReLU()(y) + 1,
        lambda x, y: torch.relu(y) - y,
        lambda x, y: torch.add(x, y, alpha=2),
        lambda x, y: x.double() + y,
        lambda x, y: torch.stack([x, x]) + y,
        lambda x, y: (x.mT.contiguous().mT + y).mT.view(2, -1),
        lambda x, y: y + y,
    ],
)
def test_what_follows_works_in_place_only_where_that_is_the_same(calls, after):
    model = Layer(lambda m, x: after(x, default(m, x)), **linears())
    fast = ea.accelerate(model, tokens(2, 9))
    (x,) = tokens(2, 9)
    kept = x.clone()
    assert_serves(fast, model, (x,))
    assert torch.equal(x, kept)
    assert "__call__" in calls


def test_a_layer_that_mixes_tokens_is_not_folded():
    def mixed(m, x):
        return m.mv(m.mk(m.mix(x.mT).mT).softmax(1))

    model = Layer(mixed, mix=nn.Linear(9, 9), **linears()).eval()
    fast, (finding,) = accelerated(model, tokens(2, 9))
    assert finding.detail == "softmax, 7 slots"
    assert_serves(fast, model, tokens(3, 9))


def test_a_mask_that_holds_weights_is_not_taken_for_flags():
    model, (x, mask) = FORMS["multiplied"].build().eval(), masked(2, 9)
    fast, (finding,) = accelerated(model, (x, mask.float()))
    assert finding.is_replaced
    for weights in (mask.float(), torch.rand(2, 9)):
        assert_serves(fast, model, (x, weights))


def test_a_changed_attribute_and_a_hook_are_seen():
    def scaled(m, x):
        return m.mv((m.mk(x) * m.scale).softmax(1))

    model, given = Layer(scaled, scale=0.5, **linears()).eval(), tokens(2, 9)
    fast = ea.accelerate(model, given)
    for scale in (2.0, 3.0):
        fast.scale = model.scale = scale
        assert_serves(fast, model, given)
    for each in (fast, model):
        each.mk.register_forward_hook(lambda _, __, scores: scores.relu())
    assert_serves(fast, model, given)


def reloaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reloaded])
def test_a_copy_is_fast_and_has_its_own_weights(calls, duplicate):
    model, given = FORMS["eamlp"].build().eval(), tokens(2, 9)
    plain, other = copy.deepcopy(model), duplicate(ea.accelerate(model, given))
    model.up.weight.data.zero_()
    calls.clear()
    assert_serves(other, plain, given)
    assert calls


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 2.5e-2), ("int8", 5e-2)])
def test_a_precision_takes_effect(precision, tolerance):
    model = Layer(FORMS["no eps"].build().function, softmax=nn.Softmax(1))
    model.mk, model.mv, x = nn.Linear(128, 64), nn.Linear(64, 128), torch.randn(2, 50, 128)
    fast = ea.accelerate(model, (x,), precision=precision)
    assert_serves(fast, model, (x,), tolerance)


@pytest.mark.parametrize("name", ["eanet", "eamlp", "filled"])
def test_autocast_and_inference_mode(calls, name):
    build, inputs, _ = FORMS[name]
    model, given = build().eval(), inputs(2, 9)
    fast = ea.accelerate(model, given)
    calls.clear()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_serves(fast, model, given, 3e-2)
    assert calls


def test_channels_last_stays_so():
    model = FORMS["rtformer"].build().eval().to(memory_format=torch.channels_last)
    x = images(2, 6)[0].to(memory_format=torch.channels_last)
    fast = ea.accelerate(model, (x,))
    with torch.no_grad():
        assert fast(x).stride() == model(x).stride()
    assert_serves(fast, model, (x,))


def test_it_can_be_compiled_and_exported():
    model, given = FORMS["eamlp"].build().eval(), tokens(2, 9)
    fast = ea.accelerate(model, given)
    assert_serves(torch.compile(fast, backend="aot_eager", fullgraph=True), model, given)
    assert_serves(torch.export.export(fast, given).module(), model, given)


def test_float64_is_left():
    model, x = FORMS["default"].build().double(), tokens(2, 9)[0].double()
    fast, (finding,) = accelerated(model, (x,))
    assert not finding.is_replaced
    assert torch.equal(fast(x), model(x))


def test_bad_arguments_are_named():
    model, (x,) = FORMS["default"].build(), tokens(2, 9)
    with pytest.raises(TypeError, match="must be a tuple"):
        ea.accelerate(model, x)
    with pytest.raises(ValueError, match="precision must be"):
        ea.accelerate(model, (x,), precision="fp8")
