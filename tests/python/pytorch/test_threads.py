"""The kernels run on PyTorch's own threads."""

import os
import subprocess
import sys

import pytest

from paths import ROOT

PROGRAM = """
import os, signal, torch, extattn.torch

layer, x = extattn.torch.ExternalAttention(128), torch.randn(4, 2000, 128, requires_grad=True)

def results():
    with torch.no_grad():
        served = layer(x)
    return [each.numpy().tobytes() for each in (served, *torch.autograd.grad(layer(x), x, x))]

torch.set_num_threads(1)
want = results()
torch.set_num_threads(2)
x.exp()
threads = set(os.listdir("/proc/self/task"))
assert results() == want
assert set(os.listdir("/proc/self/task")) == threads
if not os.fork():
    signal.alarm(30)
    os._exit(results() != want)
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("limit", ["1", "64"])
def test_it_starts_no_thread_changes_no_bit_and_survives_a_fork(limit):
    env = os.environ | {"PYTHONPATH": str(ROOT / "python"), "OMP_THREAD_LIMIT": limit}
    subprocess.run([sys.executable, "-c", PROGRAM], env=env, check=True)
