"""How arrays go in and come out, and threads."""

import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import extattn
import reference
from cases import assert_close, memories, normal
from programs import FROM_CHECKOUT, assert_numpy_example_runs, output_of


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture
def weights(random):
    return memories(random, 16, 8)


@pytest.fixture
def op(weights):
    return extattn.ExternalAttention(*weights)


@pytest.fixture
def x(random):
    return normal(random, 3, 10, 16)


def test_any_dlpack_producer_will_do(op, weights, x):
    mask, counts, out = x[..., 0] > 0, np.array([1, 8, 3]), OnlyDLPack(np.empty_like(x))
    wrapped = extattn.ExternalAttention(*map(OnlyDLPack, weights))
    y = wrapped(OnlyDLPack(x), mask=OnlyDLPack(mask), active_slots=OnlyDLPack(counts), out=out)
    assert y is out
    np.testing.assert_array_equal(out.array, op(x, mask=mask, active_slots=counts))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", np.longdouble])
def test_weights_of_any_float_type_and_stride(weights, x, dtype):
    mk = weights[0].astype(dtype)[::-1]
    want = reference.external_attention(x, mk, mk.T)
    assert_close(extattn.ExternalAttention(mk, mk.T)(x), want)
    assert_close(extattn.external_attention(x, mk, mk.T), want)


def test_an_operator_keeps_its_own_weights(op, weights, x):
    before = op(x)
    weights[0][:] = 0
    np.testing.assert_array_equal(op(x), before)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1, ::-1, ::-1],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: np.frombuffer(x.tobytes(), "f").reshape(x.shape),
    ],
    ids=["reversed", "broadcast", "read-only"],
)
def test_unusual_views(op, weights, x, view):
    assert_close(op(view(x)), reference.external_attention(view(x), *weights))


@pytest.mark.parametrize(
    "view",
    [lambda x: x[:, :, 1:4, 2:], lambda x: np.moveaxis(np.moveaxis(x, 1, 3).copy(), 3, 1)],
    ids=["cropped", "channels last"],
)
def test_views_of_images_with_a_mask_of_pixels(op, random, view):
    image = view(normal(random, 2, 16, 5, 6))
    mask = image[:, 0] > 0
    y = op(image, mask=mask, channels_first=True)
    want = op(image.reshape(2, 16, -1).swapaxes(1, 2).copy(), mask=mask.reshape(2, -1))
    assert y.shape == image.shape
    assert_close(y.reshape(2, 16, -1).swapaxes(1, 2), want)


def test_a_strided_mask(op, x):
    mask = np.asfortranarray(x[..., 0] > 0)
    np.testing.assert_array_equal(op(x, mask=mask), op(x, mask=mask.copy()))


@pytest.mark.parametrize(
    "counts", [5, np.int64(5), [5] * 3, np.full(3, 5, "u1"), np.full(6, 5)[::2]]
)
def test_active_slots_as_any_integers(op, weights, x, counts):
    y, used = op(x, active_slots=counts, return_used_slots=True)
    assert used.tolist() == [5] * 3
    assert_close(y, reference.external_attention(x, *weights, active_slots=used))


def test_outputs_are_aligned_writable_and_their_own(op, x):
    outputs = [op(x[:, :tokens]) for tokens in range(1, 11)]
    for y in outputs:
        assert type(y) is np.ndarray
        assert y.ctypes.data % 64 == 0
        assert y.flags.carray
    assert not np.shares_memory(op(x), outputs[-1])


def test_calls_neither_copy_nor_leak(op, random):
    x, out = normal(random, 1, 16, 20000).swapaxes(1, 2), np.empty((1, 20000, 16), "f")
    references = sys.getrefcount(x), sys.getrefcount(out)
    tracemalloc.start()
    op(x, out=out)
    for _ in range(2000):
        op(x[:, :2], return_attention=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20000
    assert (sys.getrefcount(x), sys.getrefcount(out)) == references


def test_threads_share_an_operator(op, random):
    inputs = [normal(random, 2, tokens, 16) for tokens in random.integers(1, 3000, 64)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, list(pool.map(op, inputs)), strict=True):
            np.testing.assert_array_equal(y, op(x))


def test_a_call_releases_the_gil(op):
    x, go, ran = np.ones((1, 100000, 16), "f"), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    out, interval = op(x), sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the other thread runs only if this one gives way
    try:
        go.set()
        gave_way = any(op(x, out=out) is out and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert gave_way


def test_torch_is_not_imported():
    program = "import extattn, sys; extattn.targets(); print('torch' in sys.modules)"
    assert output_of("-c", program, env=FROM_CHECKOUT) == "False\n"


def test_the_example():
    assert_numpy_example_runs(env=FROM_CHECKOUT)


def test_float16_goes_in_and_comes_out(weights, random):
    op, x = extattn.ExternalAttention(*weights), normal(random, 2, 30, 16).astype(np.float16)
    want = op(x.astype(np.float32))
    np.testing.assert_array_equal(op(x), want.astype(np.float16), strict=True)
    np.testing.assert_array_equal(op(x, out=np.empty_like(want)), want)
