"""What the builds for Hexagon hold, and the packets that they execute."""

import re
import subprocess
from dataclasses import replace

from modelled import BUILD, Call, packets

VIT_BASE = Call(8, 197, 768, 64)


def test_vit_base_reaches_80_multiply_adds_a_packet_and_20_times_the_scalar_schedule():
    in_vectors = packets(VIT_BASE)
    assert 80 <= VIT_BASE.multiply_adds / in_vectors <= 256
    # A fifth of the tokens is enough to pass that, and quicker to trace.
    assert packets(replace(VIT_BASE, tokens=40), "scalars") >= 20 * in_vectors


def test_shared_narrow_heads_reach_20_multiply_adds_a_packet():
    call = Call(8, 256, 256, 64, norm=1, heads=8, head_mode=2)
    assert call.multiply_adds / packets(call) >= 20


def test_the_qurt_archive_has_every_kernel_and_needs_no_halide_runtime():
    def symbols(preset, which):
        archive = BUILD / preset / "lib/libextattn_hexagon.a"
        listing = subprocess.check_output(["llvm-nm-19", "-j", which, archive], text=True)
        return set(re.findall(r"^\w+$", listing, re.M))

    kernels = {name for name in symbols("hexagon", "--defined-only") if "extattn_fixed_" in name}
    assert "extattn_fixed_linear" in kernels
    assert kernels <= symbols("qurt-kernels", "--defined-only")
    needed = symbols("qurt-kernels", "--undefined-only")
    assert "qurt_hvx_lock" in needed
    assert [name for name in needed if "halide" in name.lower()] == []
