"""The narrow AVX-512 kernels are compiled for Zen 4, but dispatched on one feature each."""

import re
import subprocess

import pytest

from paths import BIN

COMPILED = BIN.parent / "generators/compiled"

# GNU as knows which extension each instruction belongs to, and refuses those not listed.
SKYLAKE = "generic64+avx512f+avx512cd+avx512bw+avx512dq+avx512vl+fma+bmi+bmi2+lzcnt+popcnt+prfchw"


def instructions(pattern):
    objects = sorted(COMPILED.glob(pattern))
    command = ["objdump", "-d", "--no-show-raw-insn", "--no-addresses", *objects]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = {line.split("#")[0].strip() for line in listing.splitlines() if line.startswith("\t")}
    return [line for line in lines if not re.search(r"^j|nop|<", line)]


def assembles(lines, architecture, tmp_path):
    command = ["as", f"-march={architecture}", "-o", tmp_path / "all.o"]
    return subprocess.run(command, input="\n".join([*lines, ""]), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("products", "instruction"),
    [("vnni", "vpdpbusd"), ("bf16", "vdpbf16ps"), ("paired_int16", "vpdpwssd")],
)
def test_every_product_uses_its_sets_instruction(products, instruction):
    objects = list(COMPILED.glob(f"extattn_linear*_avx512_{products}*.o"))
    assert objects
    for each in objects:
        assert any(line.startswith(instruction) for line in instructions(each.name)), each.name


@pytest.mark.parametrize("feature", ["avx512_bf16", "avx512_vnni"])
def test_kernels_need_only_their_own_feature(feature, tmp_path):
    lines = instructions(f"*_{feature}*.o")
    with_it = assembles(lines, f"{SKYLAKE}+{feature}", tmp_path)
    assert with_it.returncode == 0, with_it.stderr[:2000]
    assert assembles(lines, SKYLAKE, tmp_path).returncode != 0
