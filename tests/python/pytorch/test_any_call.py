"""Any tensor, any option, and whatever the kernels cannot serve."""

import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import extattn.torch as ea
from extattn import _operators
from extattn._form import Form
from extattn.torch import launch, serving
from programs import FROM_CHECKOUT, output_of
from tensors import MODULES, assert_close, randomised


class Tagged(torch.Tensor):
    pass


def negative_view(x):
    return torch.complex(x, -x).conj().imag


SAME_VALUES = {
    "negative bit": negative_view,
    "dense negative bit": lambda x: torch._neg_view(-x),
    "subclass": lambda x: x.as_subclass(Tagged),
    "wrapper": lambda x: TwoTensor(x, x.clone()),
    "sparse": torch.Tensor.to_sparse,
    "parameter": lambda x: nn.Parameter(x, requires_grad=False),
    "f64": torch.Tensor.double,
}


@pytest.mark.parametrize("disguise", SAME_VALUES.values(), ids=SAME_VALUES)
@pytest.mark.parametrize("which", range(3))
def test_any_kind_of_tensor(path, disguise, which):
    tensors = [torch.randn(2, 5, 8), torch.randn(4, 8), torch.randn(8, 4)]
    want = ea.external_attention(*tensors)
    tensors[which - 1].requires_grad_()
    tensors[which] = disguise(tensors[which])
    y = ea.external_attention(*tensors)
    assert_close(y.a if isinstance(y, TwoTensor) else y, want)


def test_an_expanded_tensor(path):
    module, x = ea.ExternalAttention(8, 4), torch.randn(1, 5, 1).expand(3, 5, 8)
    assert_close(module(x), module(x.contiguous()))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided])
def test_a_nested_tensor(path, layout):
    module, samples = ea.HybridAttention(8, 4, sa_heads=2), [torch.randn(n, 8) for n in (5, 2)]
    x = torch.nested.nested_tensor(samples, layout=layout)
    for got, sample in zip((x + module(x)).unbind(), samples, strict=True):
        assert_close(got[None], sample + module(sample[None]))


def test_weights_on_another_device_are_refused(path):
    with pytest.raises(ValueError, match="mk must be on cpu"):
        ea.ExternalAttention(8).to("meta")(torch.ones(1, 2, 8))


@pytest.mark.parametrize("name", ["external", "multi-head", "gated hybrid"])
@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("narrow", [None, torch.bfloat16, torch.float16])
def test_the_outputs_type_is_a_linear_layers_in_every_mode(device, path, name, given, narrow):
    build, shape = MODULES[name]
    x = torch.randn(shape, dtype=given, device=device)
    with torch.autocast(device, narrow, enabled=narrow is not None):
        y = build().to(device)(x)
    assert y.dtype == (given if narrow is None or given is torch.float64 else narrow)


@pytest.mark.parametrize("name", MODULES)
@torch.no_grad()
def test_an_assigned_precision_reaches_the_kernels(monkeypatch, name):
    asked, config = [], Form.config
    monkeypatch.setattr(Form, "config", lambda form, *a: asked.append(form) or config(form, *a))
    build, shape = MODULES[name]
    module = build()
    module.precision = "int8"
    launch.operator_for.cache_clear()
    _operators.weightless.cache_clear()
    module(torch.randn(shape))
    assert module.precision == asked[0].precision == "int8"
    with pytest.raises(ValueError, match="precision must be"):
        module.precision = "f16"


@pytest.mark.parametrize(
    "option", [{"window": 1}, {"eps": 0.5}, {"plain": True}, {"channels_first": True}]
)
def test_an_assigned_option_acts_as_a_given_one(path, option):
    def build(**options):
        torch.manual_seed(0)
        return ea.HybridAttention(6, 4, sa_heads=2, norm="slot_softmax_l1", **options)

    module, x = build(), torch.randn(2, 6, 6)
    before = module(x)
    setattr(module, *next(iter(option.items())))
    assert torch.equal(module(x), build(**option)(x))
    assert not torch.equal(module(x), before)


@pytest.mark.parametrize(
    ("name", "value"),
    [("norm", "softmax"), ("heads", 2), ("slots", 3), ("bias", True), ("window", 2)],
)
def test_other_options_cannot_be_assigned(name, value):
    for module in (ea.ExternalAttention(8), ea.ResidualEA(8)):
        with pytest.raises(AttributeError, match=f"{name} cannot be assigned"):
            setattr(module, name, value)


def test_a_subclass_keeps_its_own_names():
    class Normed(ea.ExternalAttention):
        def __init__(self, channels):
            super().__init__(channels)
            self.channels, self.norm = channels, nn.LayerNorm(channels)

    module = Normed(8)
    assert (module.channels, type(module.norm)) == (8, nn.LayerNorm)


class Limited:
    def _run(self, *_):
        raise ValueError("on a GPU, each array of one sample must span at most so many elements")


def refuse(*_):
    raise ValueError('target "cuda" needs compute capability 8.0 or later')


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize("weightless", [refuse, lambda *_: Limited()])
@torch.no_grad()
def test_what_the_kernels_refuse_goes_to_the_formulas(monkeypatch, name, weightless):
    build, shape = MODULES[name]
    module, x = randomised(build()), torch.randn(shape)
    want = module(x)
    monkeypatch.setattr(_operators, "weightless", weightless)
    monkeypatch.setattr(launch, "operator_for", launch.operator_for.__wrapped__)
    monkeypatch.setattr(serving, "is_plain_call", lambda *_: False)
    assert_close(module(x), want)
    if name != "residual":
        with pytest.raises(ValueError, match="mask must be"):
            module(x, torch.ones(1, 6, dtype=torch.bool))


@pytest.mark.parametrize("options", [{"slots": 1100}, {"precision": "bf16"}])
def test_forms_past_a_gpus_limits(device, options):
    module, x = ea.ExternalAttention(8, **options).to(device), torch.randn(2, 5, 8, device=device)
    want = module(x)
    with torch.no_grad():
        assert (module(x) - want).norm() < 0.025 * want.norm()


def test_a_module_trains_and_serves_without_the_extension():
    program = (
        "import sys; sys.modules['extattn._native'] = None\n"
        "import torch, extattn.torch\n"
        "module, x = extattn.torch.ExternalAttention(8), torch.randn(2, 5, 8)\n"
        "print(torch.equal(module(x), module.requires_grad_(False)(x)))"
    )
    assert output_of("-c", program, env=FROM_CHECKOUT) == "True\n"
