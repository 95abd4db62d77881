"""The default model on Hexagon, which takes several seconds for each photo under qemu."""

import subprocess

import pytest
from PIL import Image

from modelled import BUILD
from paths import BIN, CAT, DEFAULT_MODEL, ROOT


def test_it_sees_the_cat_as_x86_does_in_f32(tmp_path):
    Image.open(CAT).convert("RGB").save(tmp_path / "cat.ppm")

    def classify(*program, precision):
        command = [*program, DEFAULT_MODEL, precision, tmp_path / "cat.ppm"]
        return [float(word) for word in subprocess.check_output(command).split()[1:]]

    got = classify("qemu-hexagon", BUILD / "hexagon/bin/classify_pixels", precision="int8")
    assert got == pytest.approx(classify(BIN / "classify_pixels", precision="f32"), abs=0.05)


def test_a_bad_model_gives_an_error():
    command = ["qemu-hexagon", BUILD / "hexagon/bin/example_classifier", ROOT / "README.md"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.endswith("not a safetensors file\n")) == (1, True)
