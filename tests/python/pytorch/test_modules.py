"""What any nn.Module must do, and that the kernels always see the current weights."""

import copy
import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import extattn.torch as ea
from extattn import _native, _operators
from extattn.torch import launch
from paths import ROOT
from programs import FROM_CHECKOUT, output_of
from tensors import MODULES, assert_close, randomised


@pytest.fixture(params=MODULES)
def name(request):
    return request.param


@pytest.fixture
def module(name, device):
    return randomised(MODULES[name][0]()).to(device)


@pytest.fixture
def x(name, device):
    return torch.randn(MODULES[name][1], device=device)


@torch.no_grad()
def serve(module, *inputs):
    return module(*inputs)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func.name())
        return func(*args, **(kwargs or {}))


def test_the_kernels_run_unless_a_gradient_is_needed(module, x):
    def runs_kernels():
        with Recorder() as recorder:
            module(x)
        return "extattn::attention" in recorder.names

    assert not runs_kernels()
    with torch.no_grad():
        assert runs_kernels()
    module.requires_grad_(False)
    assert runs_kernels()


def step(module, x):
    module(x).square().sum().backward()
    torch.optim.Adam(module.parameters(), 0.1).step()


def load(module, _):
    module.load_state_dict({k: v.flip(0) if v.ndim else v for k, v in module.state_dict().items()})


@torch.no_grad()
def edit(module, _):
    for parameter in module.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.2)


def edit_data(module, _):
    for parameter in module.parameters():
        parameter.data[0] += 0.5


def replace_data(module, _):
    for parameter in module.parameters():
        parameter.data = parameter.data.flip(0)


@pytest.mark.parametrize("change", [step, load, edit, edit_data, replace_data])
def test_the_kernels_match_autograd_before_and_after_a_change(module, x, change):
    before = serve(module, x)
    assert_close(before, module(x))
    change(module, x)
    after = serve(module, x)
    assert not torch.allclose(after, before, rtol=1e-2)
    assert_close(after, module(x))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_equal_and_independent(module, x, clone):
    want, other = serve(module, x), clone(module)
    edit(module, x)
    assert torch.equal(serve(other, x), want)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_float_types(module, x, dtype):
    y = serve(module.to(dtype), x.to(dtype))
    assert y.dtype == module(x.to(dtype)).dtype == dtype
    want = serve(module.double(), x.to(dtype).double())
    assert (y - want).norm() <= 2 * torch.finfo(dtype).eps * want.norm()


def test_autocast(module, x, device):
    want = module(x)
    with torch.autocast(device, torch.bfloat16):
        for y in (module(x), serve(module, x)):
            assert (y - want).norm() < 0.025 * want.norm()


def test_inference_mode_and_the_meta_device(module, x):
    want = module(x)
    with torch.inference_mode():
        assert_close(module(x), want)
    assert serve(module.to("meta"), x.to("meta")).shape == want.shape


def test_compiled_whole(module, x, path):
    torch.compiler.reset()
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(module, fullgraph=True, backend=backend)
    assert_close(compiled(x), module(x))
    assert "extattn.attention" in graphs[0]
    edit_data(module, x)
    assert_close(compiled(x), module(x))


@torch.no_grad()
def test_compiled_by_inductor_for_any_length(device):
    torch.compiler.reset()
    module = ea.DynamicEA(8, 6, norm="softmax_l1").to(device)
    compiled = torch.compile(module, fullgraph=True, dynamic=True)
    for tokens in (5, 9):
        x = torch.randn(3, tokens, 8, device=device)
        call = {"mask": x[..., 0] > 0, "return_attention": True, "return_used_slots": True}
        torch.testing.assert_close(compiled(x, **call), module(x, **call))


@torch.no_grad()
def test_exported(module, x):
    assert_close(torch.export.export(module, (x,)).module()(x + 1), module(x + 1))


def test_exported_with_gradients_for_any_size():
    module = ea.HybridAttention(12, 5, sa_heads=2, window=3, gate=True)
    short, long = ((x, x[..., 0] > 0) for x in (torch.randn(2, 6, 12), torch.randn(3, 40, 12)))
    sizes = {0: torch.export.Dim("B"), 1: torch.export.Dim("N")}
    program = torch.export.export(module, short, dynamic_shapes=(sizes, sizes))
    assert_close(program.module()(*long), module(*long))


def test_the_op_is_registered_correctly(device):
    module = ea.ExternalAttention(8, 4, out_channels=3).to(device).requires_grad_(False)
    x = torch.randn(2, 8, 5, device=device)
    call = (x, [module.mk.data, module.mv.data], x[:, 0] > 0, None, True, True, True)
    results = torch.library.opcheck(torch.ops.extattn.attention.default, (*call, *module.form))
    assert set(results.values()) == {"SUCCESS"}


def test_the_thread_count_is_pytorchs(monkeypatch):
    asked, operator = [], _native.Operator
    monkeypatch.setattr(_native, "Operator", lambda *a: asked.append(a[2]) or operator(*a))
    _operators.weightless.cache_clear()
    launch.operator_for.cache_clear()
    module, before = ea.ExternalAttention(8), torch.get_num_threads()
    for threads in (1, 3, 5):
        torch.set_num_threads(threads)
        serve(module, torch.ones(1, 2, 8))
        module(torch.ones(1, 2, 8))
    assert asked == [1, 1, 3, 3, 5, 5]
    torch.set_num_threads(before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_calls_join_the_current_stream_without_waiting():
    module, x = ea.DynamicEA(64).cuda(), torch.randn(4, 100, 64, device="cuda")
    mask = x[..., 0] > 0
    serve(module, x, mask)
    # A capture fails if anything waits, and its replay lacks what went to another stream.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = serve(module, x, mask)
    x.normal_()
    graph.replay()
    assert_close(y, module(x, mask))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 3, "head_mode": "split"}, "must divide channels.*not 3 heads"),
        ({"head_mode": "shared", "out_channels": 4}, "from 8 to 4 channels"),
        ({"slots": 0}, "slots must be at least 1"),
        ({"init": "zeros"}, "'orthogonal', not 'zeros'"),
        ({"precision": "f16"}, "precision must be 'f32' or 'bf16' or 'int8', not 'f16'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        ea.ExternalAttention(8, **options)


def test_the_example_learns():
    printed = output_of(ROOT / "examples" / "torch_padded_sequences.py", env=FROM_CHECKOUT)
    assert float(printed.split()[-1]) > 0.9
