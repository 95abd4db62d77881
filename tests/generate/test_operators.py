"""Operators of every kind in one user's project, linked together beside the general library."""

import ctypes
import re

import numpy as np
import pytest
from operators import RefusedError, assert_close, bytes_added, call, caller, memories, normal, run

import reference
from extattn.generate.request import cmake_arguments
from paths import BIN

FIXED = {
    "unit": {"tokens": 49, "channels": 40, "slots": 24},
    "any_tokens": {
        "channels": 20,
        "slots": 10,
        "out_channels": 7,
        "norm": "softmax",
        "threads": 0,
        "scale_by_tokens": True,
    },
    "shared": {
        "channels": 68,
        "slots": 17,
        "heads": 4,
        "head_mode": "shared",
        "norm": "softmax_l1",
        "scale_by_tokens": True,
    },
    "split": {
        **{"tokens": 200, "channels": 32, "slots": 33, "heads": 2, "head_mode": "split"},
        "norm": "slot_softmax_l1",
    },
    "scaled": {"channels": 16, "slots": 8, "scale_by_tokens": True},
    "by_slots": {"channels": 3, "slots": 5, "norm": "slot_softmax"},
}
OTHERS = {
    "any_size": "",
    "masked": "CHANNELS 24 SLOTS 8 SCALE_BY_TOKENS CALL_OPTIONS TARGETS baseline",
    "narrow": "FORM hybrid PRECISION int8 CHANNELS 64 SLOTS 32 SA_HEADS 2 TARGETS avx512",
    "any_int8": "PRECISION int8 NORM softmax_l1 CALL_OPTIONS",
    "local": "FORM sa PRECISION int8 SA_HEADS 2 WINDOW 5 TARGETS avx2",
    "on_gpu": "CHANNELS 32 SLOTS 600 SCALE_BY_TOKENS TARGETS cuda SCHEDULE one_tile.schedule",
}
SCALED = {"scale_by_tokens": True}
FREE_SIZES = {
    "any_int8": "channels, slots, ",
    "any_size": "channels, slots, ",
    "local": "channels, ",
}
ONE_TILE = """{"extattn_schedule": 1, "target": "cuda", "workload": {},
               "parameters": {"tile": "64x32x16"}}"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    run("cmake", "--install", BIN.parent, "--prefix", folder / "prefix")
    requests = {name: " ".join(cmake_arguments(form)) for name, form in FIXED.items()} | OTHERS
    lines = [
        "cmake_minimum_required(VERSION 4.4)",
        "project(user LANGUAGES C)",
        "find_package(extattn REQUIRED)",
        *(f"extattn_add_operator({name} {request})" for name, request in requests.items()),
        "add_library(together SHARED together.c)",
        f"target_link_libraries(together PRIVATE {' '.join(requests)} extattn::extattn)",
        "target_link_options(together PRIVATE LINKER:--no-undefined)",
        "target_compile_options(together PRIVATE -std=c99 -Wall -Wpedantic -Werror)",
    ]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    (folder / "one_tile.schedule").write_text(ONE_TILE)
    source = [caller(name, FREE_SIZES.get(name, "")) for name in requests]
    source += ["#include <extattn/extattn.h>", "const char* general(void) {"]
    source += ["return extattn_target_name(0); }\n"]
    (folder / "together.c").write_text("\n".join(source))
    halide = BIN.parent.joinpath("CMakeCache.txt").read_text().partition("\nHalide_DIR:PATH=")[2]
    prefixes = f"-DCMAKE_PREFIX_PATH={folder / 'prefix'};{halide.splitlines()[0]}/.."
    generators = f"-DEXTATTN_GENERATORS_DIR={BIN}"
    run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", prefixes, generators)
    run("cmake", "--build", folder / "build")
    return folder / "build"


@pytest.fixture(scope="module")
def library(build):
    return ctypes.CDLL(str(build / "libtogether.so"))


@pytest.fixture
def rng():
    return np.random.default_rng(8)


def expected(x, weights, form):
    options = {
        key: form[key] for key in ("norm", "heads", "head_mode", "scale_by_tokens") if key in form
    }
    return reference.external_attention(x, **weights, **options)


@pytest.mark.parametrize("name", FIXED)
def test_fixed_sizes_match_the_reference(library, cpu_targets, rng, name):
    form = FIXED[name]
    weights = memories(rng, **form)
    for tokens in [form["tokens"]] if "tokens" in form else [1, 3, 15, 96, 97, 1000]:
        x = normal(rng, 3, tokens, form["channels"])
        for target in cpu_targets:
            assert_close(call(library, name, x, weights, target=target), expected(x, weights, form))


@pytest.mark.parametrize("name", FIXED)
def test_fixed_sizes_take_large_scores_and_zero_tokens(library, rng, name):
    form = FIXED[name]
    weights = memories(rng, **form)
    del weights["key_bias"]
    x = normal(rng, 1, form.get("tokens", 300), form["channels"], scale=25)
    x[:, ::7] = 0
    assert_close(call(library, name, x, weights), expected(x, weights, form))


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_threads_change_no_bit(library, rng, batch):
    weights = memories(rng, **FIXED["any_tokens"])
    x = normal(rng, batch, 20_000, 20)
    alone, shared = (call(library, "any_tokens", x, weights, threads=n) for n in (1, 2))
    assert np.array_equal(alone, shared)
    assert_close(shared, expected(x, weights, FIXED["any_tokens"]))


@pytest.mark.parametrize(("channels", "slots"), [(5, 3), (64, 8), (100, 64)])
def test_sizes_may_stay_free(library, cpu_targets, rng, channels, slots):
    weights, x = memories(rng, channels, slots), normal(rng, 2, 300, channels)
    for target in cpu_targets:
        got = call(library, "any_size", x, weights, slots=slots, target=target)
        assert_close(got, expected(x, weights, {}))


@pytest.mark.parametrize("slots", [3, 16, 31, 32, 64])
@pytest.mark.parametrize("channels", [15, 16, 31, 32, 130, 144])
def test_the_planner_leaves_out_no_kernel_that_a_call_needs(
    library, cpu_targets, rng, channels, slots
):
    weights = memories(rng, channels, slots, norm="softmax_l1")
    for tokens in (2, 150):
        x, mask = normal(rng, 2, tokens, channels), np.arange(2 * tokens).reshape(2, -1) % 3 < 2
        want = reference.external_attention(x, **weights, norm="softmax_l1", mask=mask)
        for target in cpu_targets:
            got = call(library, "any_int8", x, weights, slots=slots, mask=mask, target=target)
            assert_close(got, want, "int8", mask=mask)


def test_call_options_add_masks(library, rng):
    weights, x = memories(rng, 24, 8), normal(rng, 2, 70, 24)
    mask = rng.random((2, 70)) < 0.6
    want = reference.external_attention(x, **weights, mask=mask, **SCALED)
    assert_close(call(library, "masked", x, weights, mask=mask), want, mask=mask)
    assert_close(call(library, "masked", x, weights), expected(x, weights, SCALED))


def assert_right_or_refused(runs_here, compute, want, precision):
    if runs_here:
        assert_close(compute(), want, precision)
        return
    with pytest.raises(RefusedError, match=r"cannot run|CUDA|driver|GPU"):
        compute()


def projections(rng, channels):
    scale = channels**-0.5
    qkv, out = (normal(rng, rows, channels, scale=scale) for rows in (3 * channels, channels))
    return {"qkv": qkv, "out": out}


def test_the_hybrid_in_int8(library, targets, rng):
    x = normal(rng, 2, 130, 64)
    weights = {"mk": normal(rng, 32, 64, scale=1 / 8), "mv": normal(rng, 64, 32, scale=4)}
    weights |= projections(rng, 64)
    want = reference.hybrid_attention(x, **weights, sa_heads=2)
    here = "avx512" in targets
    assert_right_or_refused(here, lambda: call(library, "narrow", x, weights), want, "int8")


@pytest.mark.parametrize("channels", [10, 24, 96])
def test_local_self_attention_in_int8(library, targets, rng, channels):
    x, weights = normal(rng, 2, 130, channels), projections(rng, channels)
    want = reference.self_attention(x, **weights, heads=2, window=5)
    here = "avx2" in targets
    assert_right_or_refused(here, lambda: call(library, "local", x, weights), want, "int8")


def test_the_gpu(library, targets, rng):
    weights, x = memories(rng, 32, 600), normal(rng, 2, 100, 32)
    want, here = expected(x, weights, SCALED), "cuda" in targets
    assert_right_or_refused(here, lambda: call(library, "on_gpu", x, weights), want, "f32")


@pytest.mark.parametrize(
    ("tokens", "options", "reason"),
    [
        (50, {}, "generated for 49 tokens, not 50"),
        (49, {"mask": np.ones((1, 49), bool)}, "mask needs .* CALL_OPTIONS"),
        (49, {"target": "neon"}, 'not generated for target "neon"'),
        (49, {"threads": 2}, "2 threads need a pool, or .* THREADS"),
    ],
)
def test_a_call_is_held_to_the_request(library, rng, tokens, options, reason):
    with pytest.raises(RefusedError, match=reason):
        call(library, "unit", normal(rng, 1, tokens, 40), memories(rng, 40, 24), **options)


def test_missing_weights_are_refused(library, rng):
    with pytest.raises(RefusedError, match="mk"):
        call(library, "unit", normal(rng, 1, 49, 40), {})


def test_every_symbol_has_the_operators_name(build, library):
    library.general.restype = ctypes.c_char_p
    assert library.general() == b"avx512"
    for name in FIXED | OTHERS:
        listing = run("nm", "-g", "--defined-only", build / f"lib{name}.a")
        symbols = re.findall(r"^\w+ (\w) (\S+)$", listing, re.MULTILINE)
        assert ("T", f"{name}_create") in symbols
        # The standard library's templates are the same in every copy.
        strangers = [s for kind, s in symbols if f"{name}_" not in s and kind not in "WVu"]
        assert not strangers
        assert not [s for _, s in symbols if re.search(r"(?<!\d)7extattn", s)]


@pytest.mark.parametrize("name", ["unit", "shared", "split", "any_size", "narrow", "local"])
def test_an_operator_adds_at_most_200_kb(build, tmp_path, name):
    include = build / f"{name}.extattn/include"
    assert bytes_added(name, build / f"lib{name}.a", tmp_path, include) <= 200_000
