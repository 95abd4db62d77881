"""`python -m extattn generate`: its files, its refusals, and the format of schedules."""

import ctypes
import json
from pathlib import Path

import numpy as np
import pytest
from operators import assert_close, call, caller, memories, normal, run

import reference
from paths import BIN, ROOT

SCHEDULE = Path(__file__).parent / "fixtures/version1.schedule"
SHAPE = ["--tokens", 150, "--channels", 20, "--slots", 10, "--target", "baseline"]


def changed(folder, **changes):
    schedule = json.loads(SCHEDULE.read_text())
    for key, value in changes.items():
        schedule[key] = schedule[key] | value if isinstance(value, dict) else value
    (folder / "changed.schedule").write_text(json.dumps(schedule))
    return folder / "changed.schedule"


def test_a_stored_schedule_gives_a_library_for_any_build_system(generate, tmp_path):
    out = tmp_path / "my operators"
    done = generate("op", *SHAPE, "--schedule", SCHEDULE, "--out", out)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [str(out / "libop.a"), str(out / "op.h")]
    assert {file.name for file in out.iterdir()} == {"libop.a", "op.h"}

    (out / "user.c").write_text(caller("op"))
    link = ["-I.", "-L.", "-lop", "-lstdc++", "-lm", "-Wl,--no-undefined"]
    run("cc", "-shared", "-fPIC", "user.c", "-o", "user.so", *link, cwd=out)
    run("c++", "-fsyntax-only", "-xc++", "op.h", cwd=out)
    rng = np.random.default_rng(1)
    weights, x = memories(rng, 20, 10), normal(rng, 2, 150, 20)
    got = call(ctypes.CDLL(str(out / "user.so")), "op", x, weights)
    assert_close(got, reference.external_attention(x, **weights))


@pytest.mark.parametrize(
    ("version", "parameters", "tile", "prefetches"),
    [
        (1, {"engine": "library", "tile": "6x8"}, "4x8", True),
        (1, {"engine": "library", "tile": "12x4", "second_tile": "none"}, "8x4", True),
        (1, {"engine": "fused", "chunk_tokens": "1000", "prefetches": "false"}, "4x8", False),
        (2, {"tile": "2x16", "chunk_tokens": "32", "prefetches": "false"}, "2x16", False),
    ],
)
def test_each_version_of_a_schedule_shapes_the_kernels(
    generate, tmp_path, version, parameters, tile, prefetches
):
    stored = {"extattn_schedule": version, "parameters": parameters}
    (tmp_path / "stored").write_text(json.dumps(json.loads(SCHEDULE.read_text()) | stored))
    done = generate("op", *SHAPE, "--schedule", tmp_path / "stored", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    listing = run("objdump", "-d", tmp_path / "libop.a")
    product = listing.partition(f"<op_extattn_linear_to_block_baseline_{tile}>:")[2]
    assert product
    assert ("prefetch" in product.partition("file format")[0]) == prefetches


def test_a_schedule_as_editors_save_it_gives_the_same_library(generate, tmp_path):
    saved = tmp_path / "saved.schedule"
    saved.write_text(SCHEDULE.read_text(), encoding="utf-8-sig", newline="\r\n")
    for file in (SCHEDULE, saved):
        done = generate("op", *SHAPE, "--schedule", file, "--out", tmp_path / file.stem)
        assert done.returncode == 0, done.stderr
    first, second = (
        run("objdump", "-d", "libop.a", cwd=tmp_path / f.stem) for f in (SCHEDULE, saved)
    )
    assert first == second
    assert generate("op", *SHAPE, "--schedule", saved, "--out", tmp_path / "saved").returncode == 0


@pytest.mark.parametrize("name", ["op.h", "libop.a"])
def test_a_users_file_is_not_written_over(generate, tmp_path, name):
    (tmp_path / name).write_text("mine")
    done = generate("op", *SHAPE, "--out", tmp_path)
    assert done.returncode == 1
    assert f"{name} exists, and this tool did not write it" in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def assert_refused(generate, folder, arguments, reason, name="op"):
    done = generate(name, *arguments, "--out", folder / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--form mlp", 'FORM must be one of ea, sa, hybrid, not "mlp"'),
        ("--channels 0", "CHANNELS must be a whole number from 1"),
        ("--tokens 99999999999999999999", "TOKENS must be a whole number from 1"),
        ("--eps nan", "EPS must be a number"),
        ("--channels 10 --heads 4 --head-mode split", "heads (4) must divide channels (10)"),
        ("--form sa --slots 8", "FORM sa takes no SLOTS"),
        ("--form sa --scale-by-tokens", "FORM sa takes no SCALE_BY_TOKENS"),
        ("--slots 1025 --target cuda", "target cuda takes at most 1024 slots, not 1025"),
        ("--form hybrid --over grid --grid-height 3 --grid-width 4 --tokens 9", "needs 12 TOKENS"),
        ("--precision bf16 --target avx2", "none of its targets (avx2) has bf16 instructions"),
        ("--precision int8 --target cuda", "target cuda runs only f32"),
        ("--target cuda --target avx2", "cuda needs an operator of its own"),
        ("--target avx2 --target neon", 'has the targets avx512, avx2, baseline, cuda, not "neon"'),
        ("--norm softmax;SLOTS;3", "CMake cannot take the argument"),
        ("--schedule absent.schedule", "there is no schedule file"),
        ("--toolchain absent.cmake", "there is no toolchain file"),
    ],
)
def test_an_impossible_request_fails_with_its_reason(generate, tmp_path, arguments, reason):
    assert_refused(generate, tmp_path, arguments.split(), reason)


@pytest.mark.parametrize("name", ["my-op", "extattn", "../op"])
def test_a_name_must_suit_c(generate, tmp_path, name):
    assert_refused(generate, tmp_path, [], "its name must be a C identifier", name)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"extattn_schedule": 3}, "changed.schedule is a schedule of version 3, and this extattn"),
        ({"extattn_schedule": "one"}, "changed.schedule is not a schedule"),
        ({"target": "avx2"}, "is for target avx2, which is not among its TARGETS"),
        ({"workload": {"slots": 12}}, "was tuned for SLOTS 12, not 10"),
        ({"parameters": {"prefetches": "3"}}, "prefetches cannot be 3"),
        ({"extattn_schedule": 2}, "cannot be used: this extattn has no parameter"),
        ({"parameters": {"unrol": "2"}}, 'has no parameter "unrol"'),
        ({"parameters": {"tile": "2x5x8"}}, "tile cannot be 2x5x8"),
        ({"parameters": {"unroll": "$(touch x)"}}, 'has a bad value for "unroll"'),
        ({"parameters": None}, 'has no "parameters"'),
    ],
)
def test_a_schedule_that_does_not_fit_is_refused(generate, tmp_path, changes, reason):
    assert_refused(generate, tmp_path, [*SHAPE, "--schedule", changed(tmp_path, **changes)], reason)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is not a schedule"),
        (SCHEDULE.read_bytes()[:200], "is not a schedule"),
        (SCHEDULE.read_text().encode("utf-16"), "is in UTF-16"),
    ],
    ids=["empty", "cut short", "utf-16"],
)
def test_a_broken_schedule_is_named(generate, tmp_path, content, reason):
    (tmp_path / "broken").write_bytes(content)
    assert_refused(
        generate, tmp_path, [*SHAPE, "--schedule", tmp_path / "broken"], f"broken {reason}"
    )


def test_the_main_build_takes_schedules(tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/stored.schedule").write_bytes(SCHEDULE.read_bytes())
    tiles = json.loads(SCHEDULE.read_text()) | {"parameters": {"engine": "library", "tile": "2x16"}}
    (tmp_path / "tuned/tiles.schedule").write_text(json.dumps(tiles))
    options = ["CPU_TARGETS=baseline", "CUDA=OFF", "BUILD_CLASSIFIER=OFF", "BUILD_TESTS=OFF"]
    options += ["ONNX=OFF", f"GENERATORS_DIR={BIN}", f"TUNED_DIR={tmp_path / 'tuned'}"]
    build = tmp_path / "build"
    settings = ["-DCMAKE_CXX_FLAGS_RELEASE=-O0", *(f"-DEXTATTN_{each}" for each in options)]
    run("cmake", "-GNinja", "-S", ROOT, "-B", build, *settings)
    run("cmake", "--build", build, "--target", "extattn")
    symbols = run("nm", build / "lib/libextattn.a")
    assert "extattn_linear_to_block_baseline_2x16" in symbols

    general = caller("extattn").replace("<extattn.h>", "<extattn/extattn.h>")
    config = "&(extattn_ea_config){channels, slots, weights.mk, weights.mv}"
    (build / "user.c").write_text(general.replace("_create(&weights", f"_create_ea({config}"))
    link = [f"-I{ROOT}/runtime/include", "lib/libextattn.a", "-lstdc++", "-lm"]
    run("cc", "-shared", "-fPIC", "user.c", "-o", "user.so", *link, cwd=build)
    library, rng = ctypes.CDLL(str(build / "user.so")), np.random.default_rng(2)
    for tokens, channels, is_masked in [(150, 20, 0), (150, 20, 1), (151, 20, 0), (150, 64, 0)]:
        weights = {"mk": normal(rng, 10, channels), "mv": normal(rng, channels, 10)}
        x = normal(rng, 2, tokens, channels)
        mask = rng.random((2, tokens)) < 0.7 if is_masked else None
        want = reference.external_attention(x, **weights, mask=mask)
        assert_close(call(library, "extattn", x, weights, slots=10, mask=mask), want, mask=mask)
