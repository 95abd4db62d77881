"""The PyTorch network and its files, and that the kernels agree with it."""

import pytest
import torch
from tools import assert_kernels_agree, changed_tensors

import model_files
import small_models
from extattn.torch import ExternalAttention, HybridAttention
from extattn.train import model_file
from extattn.train.attention import attention_for
from extattn.train.config import Architecture, Block, Preprocessing
from extattn.train.network import Classifier
from paths import CIFAR_MODEL, ROOT
from programs import FROM_CHECKOUT, output_of


def test_the_cifar_model_is_the_recipes_network(extattn):
    model = model_file.load(CIFAR_MODEL)
    assert (model.architecture, model.preprocessing) == (
        Architecture(),
        Preprocessing(shorter_side=32),
    )
    assert_kernels_agree(extattn, model, CIFAR_MODEL)


def test_a_file_of_version_1_opens(extattn):
    path = ROOT / "tests" / "pipelines" / "fixtures" / "version1.safetensors"
    assert_kernels_agree(extattn, model_file.load(path), path)


def test_saving_folds_batch_norm_and_the_gain_exactly(extattn, tmp_path):
    torch.manual_seed(0)
    model = Classifier(Architecture(), Preprocessing(), list("abc"))
    for _ in range(3):
        model(torch.rand(8, 3, 32, 32))  # moves BatchNorm's statistics
    model_file.save(model, tmp_path / "model")
    assert_kernels_agree(extattn, model, tmp_path / "model")


def test_a_step_moves_what_all_tokens_share_no_further_for_more_slots():
    def shift(slots):
        torch.manual_seed(0)
        attention, x = (
            attention_for(Block("external", 8, slots), 16, (4, 4)),
            torch.randn(2, 16, 16),
        )
        before = attention(x).mean()
        before.backward()
        torch.optim.Adam([attention.mv], 0.01).step()
        return (before - attention(x).mean()).item()

    assert [shift(8), shift(512)] == pytest.approx([0.01, 0.01], rel=0.01)


@pytest.mark.parametrize("name", small_models.MODELS)
def test_memories_that_learnt_are_saved_with_their_output(extattn, tmp_path, small_model, name):
    model = model_file.load(small_model(name))
    torch.manual_seed(0)
    for memory in model.memories():
        assert isinstance(memory, ExternalAttention | HybridAttention)
        assert memory.plain == (memory.norm in ("softmax_l1", "slot_softmax"))
        memory.mv.data += 0.1 * torch.randn_like(memory.mv)
    model_file.save(model, tmp_path / "again")
    assert_kernels_agree(extattn, model, tmp_path / "again")


@pytest.mark.parametrize("biases", [False, True])
@pytest.mark.parametrize("name", small_models.MODELS)
def test_every_key_of_the_format_is_read_and_written(extattn, tmp_path, name, biases):
    path, _ = small_models.make(tmp_path, small_models.MODELS[name], biases)
    model = model_file.load(path)
    model_file.save(model, tmp_path / "again")
    assert_kernels_agree(extattn, model, tmp_path / "again")
    assert not changed_tensors(tmp_path / "again", path)
    assert model_files.read(tmp_path / "again")[0]["labels"] == list("abcdefg")


def test_the_recipe_runs_without_the_extension():
    program = (
        "import sys; sys.modules['extattn._native'] = None\n"
        "import torch; from extattn.train import command, model_file\n"
        "torch.set_grad_enabled(False)\n"
        f"print(*model_file.load({str(CIFAR_MODEL)!r})(torch.rand(2, 3, 32, 32)).shape)"
    )
    assert output_of("-c", program, env=FROM_CHECKOUT) == "2 10\n"
