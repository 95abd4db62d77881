"""The targets that this machine lacks."""

import json
import os
import subprocess

import numpy as np
from tuning import mock_runner, schedule_in, study_in, tune

from extattn.proxies.neon_call import cycles_of_a_call
from extattn.tune import workload
from extattn.tune.inputs import Inputs

SIZES = {"tokens": 32, "channels": 64, "slots": 32}
SHAPE = [f"--{key}={value}" for key, value in SIZES.items()] + ["--name=op", "--no-baselines"]
MULTIPLY_ADDS = 2 * 32 * 64 * 32


def values_of(study):
    assert {trial["state"] for trial in study["trials"]} == {"ok"}
    return [trial["value"] for trial in study["trials"]]


def test_neon_is_scored_in_modelled_cycles(tmp_path):
    assert "as a proxy" in tune(*SHAPE, "--target=neon", "--trials=2", "--out", tmp_path).stderr
    study = study_in(tmp_path, "op-neon")
    assert (study["metric"], study["kind"]) == ("cycles", "modelled")
    assert study["method"] == "a proxy: llvm-mca 19, neoverse-n1"
    # The core makes eight a cycle at most.
    assert all(MULTIPLY_ADDS / 8 < cycles < MULTIPLY_ADDS / 3 for cycles in values_of(study))
    assert study["finalists"]["default"] == values_of(study)[:1]


def cycles_of_a_loop(folder, bytes_before_a_page):
    multiplies = "\n".join(f"fmla v{i}.4s, v16.4s, v17.s[0]" for i in range(16))
    loads = "\n".join(f"ldr q{i}, [sp]" for i in range(20, 28))
    source = f"""
        .global _start
        _start: ldr x0, [sp, 16]; ldrb w0, [x0]; cmp w0, '0'; b.eq end
        mov x1, 1000; b loop
        .balign 4096; .skip 4096 - {bytes_before_a_page}
        loop: {loads}
        {multiplies}
        subs x1, x1, 1; b.ne loop
        end: mov x0, 0; mov x8, 93; svc 0
    """
    command = ["aarch64-linux-gnu-gcc", "-nostdlib", "-static", "-xassembler", "-", "-o", "loop"]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    return cycles_of_a_call(folder / "loop", [])


def test_a_neon_loop_costs_the_same_across_two_pages(tmp_path):
    whole = cycles_of_a_loop(tmp_path, 400)
    assert 8000 < whole < 10000  # two multiplies a cycle
    # The second cut leaves only the branch on the later page.
    assert [cycles_of_a_loop(tmp_path, before) for before in (32, 100)] == [whole, whole]


def test_hexagon_is_scored_in_executed_packets(tmp_path):
    tune(*SHAPE, "--target=hexagon", "--trials=2", "--out", tmp_path)
    study = study_in(tmp_path, "op-hexagon")
    assert (study["metric"], study["kind"], study["precision"]) == ("packets", "emulated", "int8")
    first, second = values_of(study)
    assert first != second
    assert MULTIPLY_ADDS / 256 < first < MULTIPLY_ADDS
    assert schedule_in(tmp_path, "op-hexagon")["tuned_on"].endswith("as a proxy")


def test_cuda_needs_a_gpu(tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho No devices were found; exit 6")
    (tmp_path / "nvidia-smi").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = tune(*SHAPE, "--target=cuda", "--out", tmp_path, status=2, env=env)
    assert "needs a GPU" in done.stderr


def test_cuda_is_built_here_and_timed_by_a_runner(tmp_path):
    answer = tmp_path / "y"
    Inputs(workload.make("cuda", SIZES)).expected.astype(np.float32).tofile(answer)
    runner = mock_runner(tmp_path, gpu="Mock GPU", answer=str(answer), programs=[9, 6])
    tune(*SHAPE, "--target=cuda", *runner, "--trials=2", "--out", tmp_path)
    assert values_of(study_in(tmp_path, "op-cuda")) == [9, 6]
    assert schedule_in(tmp_path, "op-cuda")["parameters"]["tile"] == "64x64x16"
    assert json.loads((tmp_path / "op-cuda.json").read_text())["machine"].startswith("Mock GPU on ")
