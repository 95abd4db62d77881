"""The builds for ARM, beside the one for x86."""

import subprocess

import numpy as np
import pytest
from PIL import Image

from modelled import neon_figures
from paths import BIN, CIFAR_MODEL, DEFAULT_MODEL, ROOT

BUILD = ROOT / "build"


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    """The photo, and crops of it that the model takes for various things."""
    folder = tmp_path_factory.mktemp("pixels")
    photo = Image.open(ROOT / "examples/cat.png").convert("RGB")
    photo.save(folder / "0.ppm")
    random = np.random.default_rng(6)
    for index in range(1, 8):
        left, top, width, height = random.integers([0, 0, 20, 20], [300, 180, 150, 120]).tolist()
        photo.crop((left, top, left + width, top + height)).save(folder / f"{index}.ppm")
    return sorted(folder.iterdir())


def classify(program, precision, pixels, model=CIFAR_MODEL):
    command = [*program, model, precision, *pixels]
    kernels, *lines = subprocess.check_output(command, text=True).splitlines()
    return kernels, np.array([line.split() for line in lines], float)


@pytest.mark.parametrize(
    ("cpu", "precision", "kernels", "tolerance"),
    [
        ("cortex-a53", "f32", "neon", 1e-4),
        ("cortex-a53", "int8", "neon", 1e-4),
        ("cortex-a76", "f32", "neon", 1e-4),
        ("cortex-a76", "int8", "neon_sdot", 5e-2),
    ],
)
def test_the_cifar_model_agrees_with_x86(pixels, cpu, precision, kernels, tolerance):
    _, want = classify([BIN / "classify_pixels"], "f32", pixels)
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu]
    ran, got = classify([*emulator, BUILD / "neon/bin/classify_pixels"], precision, pixels)
    assert ran == kernels
    assert len(set(want[:, 0])) > 1
    assert list(got[:, 0]) == list(want[:, 0])
    assert np.abs(got[:, 1] - want[:, 1]).max() <= tolerance


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("int8", 5e-2)])
def test_the_default_model_agrees_with_x86(pixels, precision, tolerance):
    _, want = classify([BIN / "classify_pixels"], "f32", pixels[:1], DEFAULT_MODEL)
    program = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a76"]
    _, got = classify(
        [*program, BUILD / "neon/bin/classify_pixels"], precision, pixels[:1], DEFAULT_MODEL
    )
    np.testing.assert_allclose(got, want, atol=tolerance, rtol=0)


def test_every_products_inner_loop_reaches_nine_tenths_of_peak_with_no_spill():
    figures = list(neon_figures())
    assert {figure.precision for figure in figures} == {"f32", "int8"}
    shares = {(f.name, f.precision): f.values[0] for f in figures if f.metric == "of_peak"}
    # The tile for a last odd vector has nine loads for eight multiplies, which is its limit.
    odd = {key: shares.pop(key) for key in list(shares) if key[0].endswith(" 8x4")}
    assert all(share == pytest.approx(8 / 9, abs=0.005) for share in odd.values())
    assert {key: share for key, share in shares.items() if not 0.9 <= share <= 1} == {}
    assert [f for f in figures if f.metric == "spill_bytes" and f.values[0] > 0] == []


@pytest.mark.parametrize(
    ("preset", "form"),
    [("android-kernels", "elf64-littleaarch64"), ("apple-kernels", "mach-o arm64")],
)
def test_each_systems_archive_indexes_the_kernels_that_linux_has(preset, form):
    def read(tool, option, preset):
        archive = BUILD / preset / "lib/libextattn_neon.a"
        return subprocess.check_output([tool, option, archive], text=True)

    def indexed(preset):
        index = read("llvm-nm-19", "--print-armap", preset).split("\n\n")[0].splitlines()[1:]
        return {line.split()[0].removeprefix("_") for line in index}

    headers = read("llvm-objdump-19", "--archive-headers", preset)
    assert headers.count(f"file format {form}") == headers.count("file format") > 0
    assert "extattn_linear_to_rows_neon_sdot_4x16" in indexed(preset)
    assert indexed(preset) == indexed("neon")
