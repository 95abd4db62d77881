"""The threads that the CPU's kernels run on: PyTorch's own, where it uses OpenMP."""

import ctypes
import os

import torch

# How many, and the address of the OpenMP function that runs on them, or 0 for the library's pool.
Team = tuple[int, int]

_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_openmp = ctypes.cast(_parallel, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _leave_openmp() -> None:
    """In a forked child it would wait for its parent's threads."""
    global _openmp
    _openmp = 0


os.register_at_fork(after_in_child=_leave_openmp)


def team() -> Team:
    return torch.get_num_threads(), _openmp
