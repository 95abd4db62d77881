"""Each preset against a plain statement of its form, in f64 and with nothing folded."""

import pytest
import torch
from torch.nn import functional

import extattn.torch as ea
from tensors import assert_close, randomised


class State(dict):
    """A state dict under construction, which can also apply its own layers to [..., channels]."""

    def layer(self, name, inputs, outputs, bias=True, kernel=()):
        self[f"{name}.weight"] = torch.randn(outputs, inputs, *kernel) * inputs**-0.5
        if bias:
            self[f"{name}.bias"] = torch.randn(outputs)
        return lambda x: functional.linear(
            x,
            self[f"{name}.weight"].flatten(1).double(),
            self[f"{name}.bias"].double() if bias else None,
        )

    def parameter(self, name, *shape):
        self[name] = torch.randn(shape) * 0.3
        return self[name].double()

    def batch_norm(self, name, channels):
        norm = randomised(torch.nn.BatchNorm1d(channels)).eval()
        self.update({f"{name}.{key}": v.clone() for key, v in norm.state_dict().items()})
        return lambda x: norm.double()(x.reshape(-1, channels)).view(x.shape)


def double_norm(scores, eps):
    """Of [B, N, ..., S]."""
    p = scores.softmax(1)
    return p / (eps + p.sum(-1, keepdim=True))


def slots_then_tokens(scores):
    p = scores.softmax(-1)
    return p / (1e-9 + p.sum(1, keepdim=True))


def split(x, heads):
    return x.unflatten(-1, (heads, -1))


def pixels(image):
    return image.double().flatten(2).mT


def tokens():
    return torch.randn(2, 11, 16)


@pytest.fixture
def state():
    return State()


@pytest.fixture
def check(state, device, path):
    def check(name, inputs, want, **options):
        nested = {f"net.0.{key}": value.to(device) for key, value in state.items()}
        module = ea.load_preset(name, nested | {"net.01.x": None}, prefix="net.0", **options)
        assert_close(module(*(x if x is None else x.to(device) for x in inputs)), want)
        return module

    return check


def layers_in(module):
    return sum(isinstance(m, torch.nn.Linear | torch.nn.Conv2d) for m in module.modules())


@pytest.mark.parametrize(("heads", "gated"), [(1, False), (8, False), (1, True)])
def test_default(state, check, heads, gated):
    mk, mv = state.layer("mk", 16, heads * 6, False), state.layer("mv", heads * 6, 16, False)
    x, used = tokens(), torch.ones(2, 1, 1, 6)
    if gated:
        share = state.layer("control", 16, 1)(x.double().mean(1)).sigmoid()
        used = (torch.arange(6) < (share * 6).floor().clamp(min=1))[:, None, None]
    attention = functional.normalize(split(mk(x.double()), heads) * used, dim=3).softmax(1) * used
    check("default", [x], mv(attention.flatten(2)), heads=heads)


def test_memory_per_head(state, check):
    keys, values, x = state.parameter("M_k", 4, 6, 4), state.parameter("M_v", 4, 6, 4), tokens()
    attention = slots_then_tokens(torch.einsum("bnhd,hsd->bnhs", split(x.double(), 4), keys))
    check("memory-per-head", [x], torch.einsum("bnhs,hsd->bnhd", attention, values).flatten(2))


def test_eanet(state, check):
    conv1, conv2 = (
        state.layer("conv1", 16, 16, True, (1, 1)),
        state.layer("conv2.0", 16, 16, False, (1, 1)),
    )
    mk, mv = (
        state.layer("linear_0", 16, 6, False, (1,)),
        state.layer("linear_1", 6, 16, False, (1,)),
    )
    state["linear_1.weight"] = state["linear_0.weight"].permute(1, 0, 2)
    norm, x = state.batch_norm("conv2.1", 16), torch.randn(2, 16, 3, 5)
    want = (pixels(x) + norm(conv2(mv(double_norm(mk(conv1(pixels(x))), 1e-9))))).relu()
    assert layers_in(check("eanet", [x], want.mT.view(x.shape))) == 0


@pytest.mark.parametrize("name", ["eamlp", "keras-eanet", "mt-unet"])
@pytest.mark.parametrize(("slots", "layers"), [(4, 0), (64, 2)], ids=["folded", "cheaper unfolded"])
def test_widened_heads(state, check, name, slots, layers):
    widen = state.layer("query_liner" if name == "mt-unet" else "trans_dims", 16, 64)
    mk, mv = state.layer("linear_0", 8, slots), state.layer("linear_1", slots, 8)
    narrow, x = state.layer("proj", 64, 16), tokens()

    def published(x):
        return narrow(mv(double_norm(mk(split(widen(x.double()), 8)), 1e-9)).flatten(2))

    want, padded = published(x), functional.pad(published(x[:, :7]), (0, 0, 0, 4))
    if name == "keras-eanet":
        for key in [key for key in state if key.endswith("weight")]:
            state[key.replace("weight", "kernel")] = state.pop(key).T
    assert layers_in(check(name, [x], want)) == layers
    x[:, 7:] = torch.nan
    check(name, [x, ~x[..., 0].isnan()], padded)


@pytest.mark.parametrize(
    ("name", "keys", "values"),
    [("performer", "linear_0", "linear_1"), ("transformer", "linear_1", "linear_2")],
)
def test_eamlp_stem(state, check, name, keys, values):
    x = tokens()
    q = state.layer("q_linear", 16, 8)(x.double())
    mixed = state.layer(values, 6, 8)(double_norm(state.layer(keys, 8, 6, False)(q), 1e-9))
    assert layers_in(check(f"eamlp-{name}-stem", [x], q + state.layer("proj", 8, 8)(mixed))) == 1


@pytest.mark.parametrize(
    ("name", "norm"),
    [
        ("external-attention-pytorch", lambda scores: double_norm(scores, 0)),
        ("meaformer", lambda scores: scores.softmax(1)),
    ],
)
def test_two_bare_layers(state, check, name, norm):
    mk, mv, x = state.layer("mk", 16, 6, False), state.layer("mv", 6, 16, False), tokens() * 20
    check(name, [x], mv(norm(mk(x.double()))))


@pytest.mark.parametrize(("width", "stride"), [(16, 1), (32, 2)])
def test_rtformer(state, check, width, stride):
    k, v = state.parameter("k", 24, 16, 1, 1), state.parameter("v", width, 24, 1, 1)
    x = torch.randn(2, 16, 5, 6) * 5
    normed = state.batch_norm("norm", 16)(pixels(x)).mT.view(x.shape)
    for ours, paddles in (("running_mean", "_mean"), ("running_var", "_variance")):
        state[f"norm.{paddles}"] = state.pop(f"norm.{ours}")
    scores = functional.conv2d(normed, k, stride=stride)
    attention = double_norm(split(pixels(scores), 8), 1e-6).flatten(2).mT.reshape(scores.shape)
    check("rtformer", [x], functional.conv2d(attention, v))


def test_rtformer_cross(state, check):
    x, k, v = torch.randn(2, 16, 3, 5), torch.randn(2, 9, 16), torch.randn(2, 16, 9)
    scores = state.batch_norm("norm", 16)(pixels(x)) @ k.double().mT / 3
    want = (v.double() @ scores.softmax(2).mT).view(x.shape)
    check("rtformer-cross", [x, k, v], want)
    check("rtformer-cross", [x, k.view(18, 16, 1, 1), v.view(32, 9, 1, 1)], want)


@pytest.mark.parametrize("shares", [False, True])
def test_geaet(state, check, shares):
    units = {name: state.layer(name, 8, 8) for name in ("node_U1", "node_U2", "edge_U1", "edge_U2")}
    x = tokens()
    shared = state.layer("share_U", 16, 16)(x.double()) if shares else x.double()
    nodes = units["node_U2"](double_norm(units["node_U1"](split(shared, 2)), 0))
    edges = units["edge_U2"](double_norm(units["edge_U1"](split(shared, 8).mT), 0))
    check("geaet", [x], nodes.flatten(2), heads=None if shares else 2)
    check("geaet-edges", [x], edges.flatten(2), heads=2)


@pytest.mark.parametrize(("heads", "slots", "fuses"), [(1, 6, False), (4, 12, True)])
def test_transloc3d(state, check, heads, slots, fuses):
    x, local = torch.randn(2, 16, 11), torch.randn(2, 5, 11) if fuses else None
    fuse = state.layer("fuse_conv", 21, 16, True, (1,)) if fuses else None
    centers, query = (
        state.parameter("centers", 16, slots).T,
        state.layer("q_conv", 16, 16, False, (1,)),
    )
    values = state.layer("v_conv", 16, 16, True, (1,))(centers)
    offset, norm = state.layer("trans_conv", 16, 16, True, (1,)), state.batch_norm("after_norm", 16)

    def published(count):
        points = fuse(pixels(torch.cat([x, local], 1))) if fuses else pixels(x)
        points = points[:, :count]
        scores = torch.einsum("bnhd,shd->bnhs", split(query(points), heads), split(centers, heads))
        mixed = torch.einsum("bnhs,shd->bnhd", slots_then_tokens(scores), split(values, heads))
        y = points + norm(offset(mixed.flatten(2) - points)).relu()
        return functional.pad(y.mT, (0, 11 - count))

    check("transloc3d", [x, local], published(11), heads=heads)
    check("transloc3d", [x, local, torch.arange(11).expand(2, -1) < 7], published(7), heads=heads)


@pytest.mark.parametrize("head_mode", ["full", "split", "shared"])
def test_a_folded_residual_block(device, path, head_mode):
    block = ea.ResidualEA(8, 5, norm="slot_softmax_l1", heads=2, head_mode=head_mode, bias=True)
    block, x = randomised(block).to(device).eval(), torch.randn(2, 8, 3, 4, device=device)
    assert layers_in(block.folded()) == 0
    assert_close(block.folded()(x), block(x))


PLAIN = {"mk.weight": torch.ones(4, 8), "mv.weight": torch.ones(8, 4)}
NODES = {"node_U1.weight": torch.ones(4, 4), "node_U2.weight": torch.ones(4, 4)}


@pytest.mark.parametrize(
    ("name", "state", "options", "message"),
    [
        ("ea", PLAIN, {}, "'eanet'.*not 'ea'"),
        ("eanet", PLAIN, {}, r"must hold 'linear_0.weight'.*'mk.weight', 'mv.weight'"),
        ("meaformer", PLAIN | {"scale": torch.ones(1)}, {}, r"no place for \['scale'\]"),
        ("meaformer", PLAIN | {"mv.weight": torch.ones(4, 8)}, {}, r"mv must be.*not \[4, 8\]"),
        ("meaformer", PLAIN, {"heads": 2}, "heads must be 1"),
        ("geaet", NODES, {}, "heads must be given"),
        ("meaformer", PLAIN, {"precision": "fp8"}, "precision.*'fp8'"),
    ],
)
def test_a_state_dict_that_does_not_fit(name, state, options, message):
    with pytest.raises(ValueError, match=message):
        ea.load_preset(name, state, **options)


def test_a_module_stands_for_its_state_dict_and_takes_a_precision():
    layers = {"mk": torch.nn.Linear(16, 8, bias=False), "mv": torch.nn.Linear(8, 16, bias=False)}
    by_hand, x = torch.nn.ModuleDict(layers), tokens()
    with torch.no_grad():
        want = ea.load_preset("meaformer", by_hand.state_dict())(x)
        assert torch.equal(ea.load_preset("meaformer", by_hand)(x), want)
        error = (ea.load_preset("meaformer", by_hand, precision="int8")(x) - want).norm()
    assert 0 < error / want.norm() < 0.03
