"""What 0.2.0 saved gives the output that it gave."""

import copy
import io

import pytest
import safetensors.torch
import torch

import extattn.torch as ea
import released
from tensors import assert_close


@pytest.fixture
def saved():
    return torch.load(released.SAVED, weights_only=False)


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def through_safetensors(state):
    return safetensors.torch.load(safetensors.torch.save(state))


def assert_same_outputs(model, x, wanted):
    for name, y in released.outputs_of(model, x).items():
        assert_close(y, wanted[name])


@pytest.mark.parametrize("again", [lambda model: model, through_a_file, copy.deepcopy])
def test_a_pickled_model(saved, path, again):
    model = again(saved["model"])
    assert_same_outputs(model, saved["x"], saved["outputs"])
    assert model["external"].precision == "f32"
    assert model.state_dict().keys() == saved["state"].keys()


@pytest.mark.parametrize("carry", [through_a_file, dict, through_safetensors])
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_loaded_and_saved_twice(saved, path, carry, assign):
    state = saved["state"]
    for _ in range(2):
        model = released.build()
        model.load_state_dict(carry(state), assign=assign)
        assert_same_outputs(model, saved["x"], saved["outputs"])
        state = model.state_dict()


@pytest.mark.parametrize("carry", [through_a_file, dict, through_safetensors])
def test_a_new_state_dict_is_not_taken_for_an_old_one(saved, carry):
    new, x = released.build(), saved["x"]
    for model in (released.build(), saved["model"]):
        model.load_state_dict(carry(new.state_dict()))
        assert_same_outputs(model, x, released.outputs_of(new, x))


def test_a_state_dict_without_mv_leaves_the_formula_alone():
    module = ea.ExternalAttention(6, 4)
    module.load_state_dict({"mk": torch.ones(4, 6)}, strict=False)
    assert not module.plain


def test_an_exported_program(saved, path):
    program = torch.export.load(released.EXPORTED)
    assert "extattn.attention" in program.graph_module.code
    assert_close(program.module()(saved["x"]), saved["outputs"]["hybrid"])
