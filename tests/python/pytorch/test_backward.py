"""Training through the kernels, against the formulas in float64."""

import copy

import numpy as np
import pytest
import torch
from torch import distributed, nn
from torch.utils.checkpoint import checkpoint

import cases
import extattn.torch as ea
from extattn.torch import launch
from tensors import MODULES, NO_GPU, module_for, randomised, tensor


@pytest.fixture
def passes(monkeypatch):
    """The precision of each backward pass of the kernels, and which gradients it was asked for."""
    seen, backward = [], launch.backward

    def watched(form, call, logsumexp, of_y, wanted):
        seen.append((form.precision, tuple(wanted)))
        return backward(form, call, logsumexp, of_y, wanted)

    monkeypatch.setattr(launch, "backward", watched)
    return seen


def gradients(module, x, *call, run=None, **options):
    """Of x and the parameters, for a loss that is the same each time."""
    x = x.detach().requires_grad_()
    y = (run or module)(x, *call, **options)
    of_y = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y)
    sources = [x, *(each for each in module.parameters() if each.requires_grad)]
    return torch.autograd.grad(y, sources, of_y, materialize_grads=True)


def errors(got, want):
    """A gradient that is zero in theory has no size of its own, so the largest stands in."""
    largest = max(each.norm() for each in want) + 1e-30
    sizes = [max(w.norm(), largest / 100) if w.norm() > 1e-9 * largest else largest for w in want]
    return [float((a - b).norm() / size) for a, b, size in zip(got, want, sizes, strict=True)]


def in_float64(module, x, *call, **options):
    return gradients(copy.deepcopy(module).double(), x.double(), *call, **options)


@pytest.mark.parametrize("seed", range(120))
def test_gradients_of_random_forms(device, passes, seed):
    random = np.random.default_rng(seed)
    case = cases.hybrid_case(random) if seed % 4 == 0 else cases.external_case(random)
    layout = {"channels_first": True} if case.channels_first else {}
    module = module_for(case.weights, device, **case.options, **layout)
    given = tensor(case.laid_out(random), device), tensor(case.mask, device)
    options = {name: tensor(values, device) for name, values in case.call.items()}
    got = gradients(module, *given, **options)
    assert passes
    assert max(errors(got, in_float64(module, *given, **options))) < 1e-4


@pytest.mark.parametrize("name", MODULES)
def test_gradients_of_each_module(device, passes, name):
    build, shape = MODULES[name]
    module, x = randomised(build()).to(device), torch.randn(shape).to(device)
    assert max(errors(gradients(module, x), in_float64(module, x))) < 1e-4
    assert passes


@pytest.mark.parametrize("norm", ["l2_softmax", "softmax_l1", "slot_softmax"])
@pytest.mark.parametrize("inputs", ["relu", "outliers", "tiny gradients"])
def test_gradients_on_hard_inputs(device, norm, inputs):
    module, x = ea.ExternalAttention(96, 64, norm=norm), torch.randn(2, 300, 96)
    x = {"relu": (x + 2).relu(), "outliers": x * torch.tensor([30.0] + [1] * 95)}.get(inputs, x)
    module, x = module.to(device), x.to(device)
    scale = 1e-12 if inputs == "tiny gradients" else 1
    got = gradients(module, x, run=lambda x: module(x) * scale)
    assert max(errors([each / scale for each in got], in_float64(module, x))) < 1e-4


@pytest.mark.parametrize("norm", ["l2_softmax", "softmax_l1", "slot_softmax_l1", "softmax"])
@pytest.mark.parametrize(("channels", "slots"), [(128, 64), (24, 16)])
def test_bf16_is_no_worse_than_the_formulas_under_autocast(device, passes, norm, channels, slots):
    module, x = ea.ExternalAttention(channels, slots, norm=norm), torch.randn(2, 200, channels)
    module, x = module.to(device), x.to(device)
    want = in_float64(module, x)
    with torch.autocast(device, torch.bfloat16):
        ours = gradients(module, x)
        theirs = gradients(module, x, run=lambda x: module(x, return_attention=True)[0])
    assert [precision for precision, _ in passes] == ["bf16" if device == "cpu" else "f32"]
    assert all(a <= b for a, b in zip(errors(ours, want), errors(theirs, want), strict=True))


@pytest.mark.parametrize(
    ("dtype", "own", "precision"),
    [
        (torch.bfloat16, None, "bf16"),
        (torch.float16, None, "f32"),
        (torch.bfloat16, "f32", "f32"),
        (torch.float32, "bf16", "bf16"),
        (torch.float32, "int8", "f32"),
    ],
)
def test_the_precision_follows_the_tensors_unless_it_is_given(passes, dtype, own, precision):
    module = ea.ExternalAttention(64, 32, norm="softmax_l1", precision=own).to(dtype)
    x = torch.randn(2, 50, 64).to(dtype)
    got = gradients(module, x)
    assert passes[0][0] == precision
    assert {each.dtype for each in got} == {dtype}
    assert max(errors(got, in_float64(module, x))) < 1e-2


def test_only_the_inputs_and_a_number_for_each_column_are_saved():
    module, x = ea.MultiHeadEA(32, 16, 4, plain=True), torch.randn(3, 100, 32, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        module(x)
    inputs = {each.data_ptr() for each in (x, *module.parameters())}
    assert [each.shape for each in saved if each.data_ptr() not in inputs] == [(3, 4, 16)]


def test_frozen_memories_get_no_gradient_computed(passes):
    module = ea.ExternalAttention(8, 4, bias=True)
    module.freeze()
    gradients(module, torch.randn(1, 20, 8))
    assert passes == [("f32", (True, False, False, False, False))]


def compiled(module):
    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, backend="aot_eager")


WRAPPERS = {
    "compile": lambda module, _: compiled(module),
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
    "checkpoint": lambda module, _: lambda x: checkpoint(module, x, use_reentrant=False),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["external", "gated hybrid"])
def test_each_way_of_running_uses_the_kernels(device, passes, wrapper, name):
    build, shape = MODULES[name]
    module, x = randomised(build()).to(device), torch.randn(shape).to(device)
    got = gradients(module, x, run=WRAPPERS[wrapper](module, x))
    assert passes
    assert max(errors(got, in_float64(module, x))) < 1e-4


def test_compiled_by_inductor_for_any_length(device, passes):
    torch.compiler.reset()
    module = ea.ExternalAttention(8, 6, bias=True).to(device)
    run = torch.compile(module, fullgraph=True, dynamic=True)
    for x in (torch.randn(3, 20, 8).to(device), torch.randn(2, 33, 8).to(device)):
        assert max(errors(gradients(module, x, run=run), in_float64(module, x))) < 1e-4
    assert len(passes) == 2


def test_distributed_data_parallel(passes):
    module, x = ea.ExternalAttention(8, 4), torch.randn(2, 20, 8)
    want = torch.autograd.grad(module(x).square().sum(), list(module.parameters()))
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        nn.parallel.DistributedDataParallel(module)(x).square().sum().backward()
    finally:
        distributed.destroy_process_group()
    assert len(passes) == 2
    torch.testing.assert_close([each.grad for each in module.parameters()], list(want))


def seeded(run):
    return lambda *call: (torch.manual_seed(5), run(*call))[1]


@pytest.mark.parametrize("tokens", [5, 150])
@pytest.mark.parametrize("channels_first", [False, True])
def test_dropout_has_the_gradients_of_the_weights_that_it_kept(device, tokens, channels_first):
    module = ea.MultiHeadEA(
        16, 12, 2, norm="softmax_l1", dropout=0.3, channels_first=channels_first
    ).to(device)
    x, mask = torch.randn(3, tokens, 16).to(device), torch.rand(3, tokens).to(device) < 0.7
    x = (x.mT.contiguous() if channels_first else x).requires_grad_()
    y, sources = seeded(module)(x, mask), [x, module.mk, module.mv]
    of_y = torch.randn_like(y)
    by_kernels = torch.autograd.grad(y, sources, of_y, retain_graph=True)
    by_formulas = torch.autograd.grad(y, sources, of_y, create_graph=True)
    assert max(errors(by_kernels, [each.detach() for each in by_formulas])) < 1e-4
    # y is linear in mv, so this ties the backward pass to the weights that the forward pass kept.
    torch.testing.assert_close(
        (by_kernels[2] * module.mv).sum(), (y * of_y).sum(), rtol=1e-4, atol=1e-3
    )


@pytest.mark.parametrize("name", MODULES)
def test_dropout_follows_pytorchs_seed_and_only_trains(device, path, name):
    build, shape = MODULES[name]
    module, x = build().to(device), torch.randn(shape).to(device)
    want = module.eval()(x)
    module.dropout = 0.5
    assert torch.equal(module(x), want)
    first = seeded(module.train())(x)
    assert not torch.equal(module(x), first)
    assert torch.equal(seeded(module)(x), first)


@pytest.mark.parametrize("wrapper", ["checkpoint", "compile"])
def test_dropout_is_the_same_when_it_is_computed_again(device, wrapper):
    module, x = ea.ExternalAttention(8, 6, dropout=0.5).to(device), torch.randn(2, 30, 8).to(device)
    got = gradients(module, x, run=seeded(WRAPPERS[wrapper](module, x)))
    torch.testing.assert_close(got, gradients(module, x, run=seeded(module)))


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=NO_GPU)], indirect=True)
@pytest.mark.usefixtures("device")
def test_dropout_differs_on_each_replay_of_a_cuda_graph():
    module, x = ea.ExternalAttention(8, 6, dropout=0.5).cuda(), torch.randn(2, 30, 8).cuda()
    module(x, return_attention=True)  # cuBLAS cannot start inside a capture
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = module(x)
    first, second = ((graph.replay(), y.clone())[1] for _ in range(2))
    assert not torch.equal(first, second)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=NO_GPU)], indirect=True)
@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("wrapper", ["checkpoint", "compile"])
def test_cuda_trains_by_the_formulas_past_its_limits(passes, wrapper):
    module, x = ea.ExternalAttention(8, 1025).cuda(), torch.randn(2, 30, 8).cuda()
    got = gradients(module, x, run=WRAPPERS[wrapper](module, x))
    assert not passes
    assert max(errors(got, in_float64(module, x))) < 1e-4


@pytest.mark.parametrize("dropout", [-0.1, 1, float("nan")])
def test_dropout_must_be_a_probability(dropout):
    with pytest.raises(ValueError, match="dropout must be"):
        ea.ExternalAttention(8, dropout=dropout)


def test_the_gradient_of_y_may_be_sparse():
    module, x = ea.ExternalAttention(8, 6), torch.randn(2, 30, 8, requires_grad=True)
    of_y = torch.randn_like(x).relu()
    got, want = (torch.autograd.grad(module(x), x, each) for each in (of_y.to_sparse(), of_y))
    torch.testing.assert_close(got, want)
