"""The release build under qemu, which faults on an instruction that the CPU lacks."""

import json
import os
import subprocess

import pytest

from paths import BIN, CAT, ROOT

SMALL = ("--size", "96")  # the default model at its own size would be slow under qemu

BEST_TARGETS = {"qemu64": "baseline", "SandyBridge": "baseline", "Haswell": "avx2"}


def run_as(cpu, program, *arguments):
    command = ["qemu-x86_64", "-cpu", cpu, BIN / program, *arguments]
    emulated = os.environ | {"EXTATTN_RUNS_SLOWLY": "1"}
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=emulated)


@pytest.mark.parametrize(("cpu", "best"), BEST_TARGETS.items())
def test_the_best_target_that_runs_is_chosen_and_a_better_one_is_refused(cpu, best):
    targets = json.loads(run_as(cpu, "extattn", "info", "--json").stdout)["targets"]
    assert next(target["name"] for target in targets if target["runs_here"]) == best
    refused = run_as(cpu, "extattn", "classify", CAT, "--target", "avx512")
    assert refused.returncode == 2
    assert 'this CPU cannot run target "avx512"' in refused.stderr


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
@pytest.mark.parametrize("cpu", BEST_TARGETS)
def test_the_photo_is_classified_as_it_is_here(extattn, cpu, precision):
    (want,) = extattn("classify", CAT, "--json", *SMALL).lines
    result = run_as(cpu, "extattn", "classify", CAT, "--json", "--precision", precision, *SMALL)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["top"][0] == pytest.approx(want["top"][0], abs=0.02)


# Not on AVX2: qemu's masked load reads the lanes that are masked off, which are in a guard page.
def test_random_forms_match_the_reference_on_the_oldest():
    result = run_as("qemu64", "runtime_test", "--gtest_filter=Forms.Random*/baseline")
    assert result.returncode == 0, result.stdout
    assert "[       OK ]" in result.stdout
    assert "SKIPPED" not in result.stdout
