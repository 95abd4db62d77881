"""Runs the training tools in this process, and checks their models against the kernels."""

import numpy as np
import pytest
import torch

import model_files
import reference
from extattn.train.images import read_image
from paths import CAT


def call(tool, *arguments):
    tool.main([str(argument) for argument in arguments])


def refusal(capsys, tool, *arguments):
    """The exit status and the last line of the message."""
    with pytest.raises(SystemExit) as stopped:
        call(tool, *arguments)
    return stopped.value.code, capsys.readouterr().err.splitlines()[-1]


def pixels_of(model):
    return torch.tensor(read_image(CAT, model.preprocessing)).permute(2, 0, 1)[None] / 255


def assert_kernels_agree(extattn, model, path):
    result = extattn("classify", CAT, "--json", "--top", 99, "--model", path)
    # With a gradient, PyTorch's side runs the formulas and not the same kernels.
    want = model.eval()(pixels_of(model).requires_grad_()).softmax(1)[0].detach()
    got = model_files.probabilities(result, model.labels)
    np.testing.assert_allclose(got, want, rtol=reference.TOLERANCE["f32"])


def changed_tensors(before, after):
    old, new = model_files.read(before)[1], model_files.read(after)[1]
    return {name for name in new if name not in old or not np.array_equal(old[name], new[name])}
