import pytest
import torch

from extattn.onnx import running
from paths import SHARED_CACHE


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _short_timings(monkeypatch):
    monkeypatch.setattr(running, "_SECONDS", 0)


@pytest.fixture(autouse=True, scope="session")
def _own_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(SHARED_CACHE))
        yield
