"""extattn's NumPy operators."""

import functools

import numpy as np

import extattn

from .cases import Case, aligned
from .runner import OURS, Runner


def ours(case: Case, precision: str, threads: int) -> Runner:
    options = {"precision": precision, "threads": threads, **case.form}
    out = aligned(np.zeros_like(case.x))
    if case.is_hybrid:
        hybrid = extattn.HybridAttention(*case.weights, **options)
        return Runner(OURS, precision, functools.partial(hybrid, case.x, out=out))
    op = extattn.ExternalAttention(*case.weights, **options)
    call = functools.partial(
        op, case.x, mask=case.mask, channels_first=case.channels_first, out=out
    )
    return Runner(OURS, precision, call)
