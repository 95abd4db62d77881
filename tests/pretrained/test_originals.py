"""extattn beside transformers and timm, on published models."""

import numpy as np
import pytest
from saving import VIEWS

from extattn import Classifier
from peers.originals import CNNS, VITS, Original, download


def assert_same_logits(folder):
    original, ours = Original(folder), Classifier(folder)
    want = np.array([original.logits(view) for view in VIEWS])
    np.testing.assert_allclose(ours.logits(VIEWS), want, atol=1e-3, rtol=0)
    return want


@pytest.mark.parametrize("name", VITS)
def test_a_real_model(extattn, tmp_path, name):
    folder = download(name)
    want = assert_same_logits(folder)
    labels = Classifier(folder).labels
    assert (labels[285], labels[963]) == ("Egyptian cat", "pizza, pizza pie")
    assert Classifier(name).labels == labels
    for i, view in enumerate(VIEWS):
        view.save(tmp_path / f"{i}.png")

    # Logits spread over about 2, and a class within the error of the best may overtake it.
    for precision, most_error in (("f32", 1e-3), ("bf16", 0.03), ("int8", 0.2)):
        got = Classifier(folder, precision=precision).logits(VIEWS)
        assert np.sqrt(np.mean((got - want) ** 2)) < most_error
        result = extattn("classify", tmp_path, "--model", name, "--precision", precision, "--json")
        chosen = [labels.index(line["top"][0]["label"]) for line in result.lines]
        assert np.all(want.max(1) - want[range(len(VIEWS)), chosen] < most_error)

    (line,) = extattn("bench", "--model", folder, "--json", "--seconds", 0).lines
    assert line["peak_memory_bytes"] < 4 * line["parameters"] + 100e6


@pytest.mark.parametrize("name", [*CNNS, "microsoft/resnet-50"])
def test_a_real_cnn(name):
    want = assert_same_logits(download(name))
    assert Classifier(name).labels[285] == "Egyptian cat"
    for precision, most_error in (("bf16", 0.05), ("int8", 0.15)):
        got = Classifier(name, precision=precision).logits(VIEWS)
        assert np.sqrt(np.mean((got - want) ** 2)) < most_error * want.std(1).mean()


def test_the_real_dinov2():
    folder = download("facebook/dinov2-small")
    want = Original(folder).logits(VIEWS[0])
    np.testing.assert_allclose(Classifier(folder).embed(VIEWS[0]), want, atol=1e-3, rtol=0)
