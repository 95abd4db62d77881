import pytest
import torch

from extattn.torch import kernels
from extattn.torch.call import check
from tensors import NO_GPU


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request, monkeypatch):
    monkeypatch.setattr(kernels, "_TRAINS_ON_CUDA", True)
    # TF32 convolutions would put PyTorch's side of a comparison out of tolerance.
    with torch.backends.cudnn.flags(enabled=False):
        yield request.param


@pytest.fixture(params=["kernels", "autograd"])
def path(request, monkeypatch):
    # The formulas would hide a kernel that wrongly refused a call.
    def refused(form, call):
        check(form, call)
        pytest.fail("the kernels refused a valid call")

    monkeypatch.setattr(kernels, "_instead_of_kernels", refused)
    with torch.set_grad_enabled(request.param == "autograd"):
        yield request.param


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
