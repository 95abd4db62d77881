import json
import subprocess

import pytest

import small_models
from paths import BIN, CAT, CIFAR_MODEL


def run(*arguments):
    command = [BIN / "extattn_on_opencl", *arguments, "--json"]
    output = subprocess.run(command, capture_output=True, check=True, timeout=600).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_two_threads_classify_on_the_gpu_as_the_cpu_does():
    images = [CAT] * 4
    (want,) = run("classify", images[0])
    lines = run("classify", *images, "--target", "opencl", "--threads", "2")
    assert len(lines) == len(images)
    for got in lines:
        for ours, theirs in zip(got["top"], want["top"], strict=True):
            assert ours["label"] == theirs["label"]
            assert ours["probability"] == pytest.approx(theirs["probability"], rel=1e-3)


@pytest.mark.parametrize("name", ["forms of EA", "ViT", "hybrid blocks on a ViT"])
def test_other_architectures(tmp_path, name):
    model, network = small_models.make(tmp_path, small_models.MODELS[name])
    (line,) = run("classify", CAT, "--model", model, "--top", "7", "--target", "opencl")
    got = {entry["label"]: entry["probability"] for entry in line["top"]}
    assert [got[label] for label in "abcdefg"] == pytest.approx(
        network.probabilities(CAT), rel=1e-4
    )


def test_the_slots_attend_as_on_the_cpu(tmp_path):
    model, _ = small_models.make(tmp_path, small_models.MODELS["forms of EA"])
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "cat.png").symlink_to(CAT)

    def peaks(*options):
        (line,) = run("eval", tmp_path, "--model", model, *options)
        return [slot["images"][0]["peak"] for slot in line["slots"]]

    assert peaks("--target", "opencl") == pytest.approx(peaks(), rel=1e-3)


def test_bench_and_info_name_the_gpu():
    (timing,) = run("bench", "--model", CIFAR_MODEL, "--target", "opencl", "--seconds", "0")
    assert (timing["target"], timing["of_peak"]) == ("opencl", None)
    assert run("info", "--target", "opencl")[0]["gpu"] == "OpenCL on the CPU"
