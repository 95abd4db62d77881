"""Which files of a folder count, and for which class."""

from collections import Counter

import pytest

import small_models
from class_folders import LABELS, LITTER, REFUSALS, SPELLINGS, littered, put_cats


@pytest.fixture
def evaluate(extattn, tmp_path):
    def run(folder, labels=LABELS):
        model, _ = small_models.make(tmp_path, small_models.describe([]) | {"labels": labels})
        return extattn("eval", folder, "--model", model, "--json")

    return run


def counts(result):
    return {name: each["images"] for name, each in result.lines[0]["classes"].items()}


def test_classify_passes_over_what_systems_leave(extattn, tmp_path):
    result = extattn("classify", put_cats(tmp_path, ["1.png", *LITTER]), "--json")
    assert (result.status, result.stderr) == (0, "")
    assert [line["image"] for line in result.lines] == [str(tmp_path / "1.png")]


def test_eval_sees_through_litter_and_spelling(evaluate, tmp_path):
    result = evaluate(littered(tmp_path / "photos"))
    assert (result.status, counts(result)) == (0, Counter(SPELLINGS.values()))
    assert "notes: left out, since it holds no images" in result.stderr


def test_the_exact_spelling_wins(evaluate, tmp_path):
    folder = put_cats(tmp_path / "photos", ["a/1.png", "A/1.png", "A/2.png"])
    assert counts(evaluate(folder, list("aAbcdef"))) == {"a": 1, "A": 2}


@pytest.mark.parametrize(("labels", "name", "cause"), REFUSALS)
def test_a_name_that_means_no_one_class_is_refused(evaluate, tmp_path, labels, name, cause):
    result = evaluate(put_cats(tmp_path / "photos", [f"{name}/1.png"]), labels)
    assert (result.status, result.stdout, cause in result.stderr) == (1, "", True)


def test_an_image_in_no_class_is_named_and_fails(evaluate, tmp_path):
    folder = put_cats(tmp_path / "photos", ["a.png", "cat/1.png", "no-extension"])
    (folder / "README").write_text("no image")
    result = evaluate(folder)
    assert (result.status, counts(result), result.lines[0]["failed"]) == (1, {"cat": 1}, 2)
    for name in ("a.png", "no-extension"):
        assert f"{folder / name}: the image is in no class's folder" in result.stderr
