"""Every option against the reference, on every target."""

import numpy as np
import pytest

import cases
import extattn
import reference
from hard_inputs import HardInputs


@pytest.fixture(params=extattn.targets())
def target(request):
    return request.param


@pytest.mark.parametrize("seed", range(150))
def test_random_external_attention(target, seed):
    random = np.random.default_rng(seed)
    case = cases.external_case(random)
    op = extattn.ExternalAttention(**case.weights, **case.options, target=target)
    call = case.call | {"mask": case.mask, "channels_first": case.channels_first}
    want, want_used = cases.expected_external(case)
    case.assert_gives(op(case.laid_out(random), **call), want)

    y, attention, used = op(
        case.laid_out(random), **call, return_attention=True, return_used_slots=True
    )
    case.assert_gives(y, want)
    np.testing.assert_array_equal(used, want_used)
    cases.assert_attention(case, attention, used)


@pytest.mark.parametrize("seed", range(60))
def test_random_memories_in_the_call(target, seed):
    random = np.random.default_rng(1000 + seed)
    case = cases.external_case(random)
    mk, mv = (case.weights[name] for name in ("mk", "mv"))
    options = case.options | {name: case.weights.get(name) for name in ("key_bias", "value_bias")}
    mks, mvs = (np.stack([random.permuted(m) for _ in case.x]) for m in (mk, mv))
    call = case.call | {"mask": case.mask}

    def expected(mk, mv):
        return reference.external_attention(case.x, mk, mv, **options, **call)

    def got(mk, mv):
        x, layout = case.laid_out(random), {"channels_first": case.channels_first}
        return extattn.external_attention(x, mk, mv, **options, **call, **layout, target=target)

    case.assert_gives(got(mk, mv), expected(mk, mv))
    each = [expected(mks[b], mvs[b])[b] for b in range(len(case.x))]
    case.assert_gives(got(mks, mvs), np.stack(each))


@pytest.mark.parametrize("seed", range(60))
def test_random_hybrid_attention(target, seed):
    random = np.random.default_rng(seed)
    case = cases.hybrid_case(random)
    op = extattn.HybridAttention(**case.weights, **case.options, target=target)
    case.assert_gives(op(case.laid_out(random), mask=case.mask), cases.expected_hybrid(case))


@pytest.mark.parametrize("norm", reference.NORMS)
def test_scale_by_tokens_counts_live_tokens_and_spares_the_bias(target, random, norm):
    mk, mv = cases.memories(random, 12, 16)
    x, bias = cases.normal(random, 3, 40, 12), cases.normal(random, 12)
    mask = random.random((3, 40)) < [[1], [0.5], [0.2]]
    options = {"norm": norm, "value_bias": bias, "scale_by_tokens": True, "target": target}
    plain = reference.external_attention(x, mk, mv, norm=norm, mask=mask)
    want = (plain * mask.sum(1)[:, None, None] + bias) * mask[..., None]
    cases.assert_close(extattn.ExternalAttention(mk, mv, **options)(x, mask=mask), want, mask)
    cases.assert_close(extattn.external_attention(x, mk, mv, mask=mask, **options), want, mask)


@pytest.mark.parametrize("seed", range(40))
def test_the_hybrid_takes_every_form(target, seed):
    random = np.random.default_rng(2000 + seed)
    case = cases.external_case(random)
    x = np.nan_to_num(case.x)
    channels, mv = x.shape[2], case.weights["mv"]
    if case.options["head_mode"] == "full":
        case.weights["mv"] = cases.normal(random, channels, mv.shape[1])
        case.weights.pop("value_bias", None)
    qkv, out = (cases.normal(random, n * channels, channels, scale=channels**-0.5) for n in (3, 1))
    options = case.weights | case.options | {"qkv": qkv, "out": out, "sa_heads": 1}
    y, used = extattn.HybridAttention(**options, target=target)(
        x, **case.call, return_used_slots=True
    )
    case.x, case.mask = reference.low_pass(x), None
    want, want_used = cases.expected_external(case)
    cases.assert_close(y, want + reference.self_attention(x - case.x, qkv, out, 1))
    np.testing.assert_array_equal(used, want_used)


def test_hybrid_biases(target, random):
    mk, mv = cases.memories(random, 8, 4)
    x, qkv, out, shift = (cases.normal(random, *s) for s in ((2, 9, 8), (24, 8), (8, 8), (8,)))
    qkv_bias = np.concatenate([np.zeros(16), shift])
    op = extattn.HybridAttention(
        mk, mv, qkv, out, sa_heads=2, qkv_bias=qkv_bias, out_bias=shift, target=target
    )
    # A query's weights sum to 1, so the values' bias passes straight through.
    want = reference.hybrid_attention(x, mk, mv, qkv, out, sa_heads=2) + out @ shift + shift
    cases.assert_close(op(x), want)


class TestHardInputs(HardInputs):
    @pytest.fixture
    def run(self, target):
        def run(x, mk, mv, mask=None, channels_first=False, **options):
            op = extattn.ExternalAttention(mk, mv, **options, target=target)
            return op(x, mask=mask, channels_first=channels_first)

        return run


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("norm", reference.NORMS)
def test_narrow_precisions(target, random, norm, precision):
    x = random.standard_normal((1, 4225, 48), np.float32)
    mk, mv = random.standard_normal((64, 48)) / np.sqrt(48), random.standard_normal((48, 64))
    if target == "cuda":
        with pytest.raises(ValueError, match=f"runs only f32, not {precision}"):
            extattn.ExternalAttention(mk, mv, precision=precision, target=target)
        return
    y = extattn.ExternalAttention(mk, mv, norm=norm, precision=precision, target=target)(x)
    error = reference.error(y, reference.external_attention(x, mk, mv, norm=norm))
    assert error <= reference.TOLERANCE[precision]
    if (target, precision) == ("avx2", "int8"):
        assert error > reference.TOLERANCE["f32"]
