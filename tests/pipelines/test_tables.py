"""--csv and --min-probability."""

import csv
import shutil

import pytest

import small_models
from paths import CAT


def rows_of(result):
    return list(csv.reader(result.stdout.splitlines(keepends=True)))


def test_a_table_holds_what_the_json_does(extattn, tmp_path):
    arguments = "classify", CAT, tmp_path / "absent.png", "--top", 2
    good, bad = extattn(*arguments, "--json").lines
    heading, first, second = rows_of(extattn(*arguments, "--csv"))
    assert heading == ["image", "label_1", "probability_1", "label_2", "probability_2", "error"]
    assert [first[0], *first[1::2]] == [str(CAT), *(each["label"] for each in good["top"]), ""]
    want = [each["probability"] for each in good["top"]]
    assert [*map(float, first[2::2])] == pytest.approx(want, rel=1e-5)
    assert second == [bad["image"], "", "", "", "", bad["error"]]
    assert extattn(*arguments, "--csv", "--json").status == 2


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("\t=1", r"\x09=1"),
        ('a,"b"\n=c', r'a,"b"\x0a=c'),
        ("é-1", "é-1"),
    ],
)
def test_names_and_labels_stay_text(extattn, tmp_path, text, cell):
    model, _ = small_models.make(tmp_path, small_models.MODELS["ViT"] | {"labels": [text]})
    shutil.copy(CAT, tmp_path / text)
    _, row = rows_of(extattn("classify", "--model", model, "--csv", "--", text, cwd=tmp_path))
    assert row[:2] == [cell, cell]


def test_unlikely_classes_are_left_out(extattn):
    (line,) = extattn("classify", CAT, "--json").lines
    between = (line["top"][1]["probability"] + line["top"][2]["probability"]) / 2
    for least, kept in ((0, 5), (between, 2), (1, 0)):
        arguments = "classify", CAT, "--min-probability", least
        assert extattn(*arguments, "--json").lines == [line | {"top": line["top"][:kept]}]
        heading, row = rows_of(extattn(*arguments, "--csv"))
        assert (len(row), sum(map(bool, row))) == (len(heading), 1 + 2 * kept)
        result = extattn(*arguments)
        assert (result.status, result.stdout.count("%")) == (0, kept)
    assert result.stdout == f"{CAT}: no class is likely enough\n"
    assert extattn("classify", CAT, "--min-probability", 50).status == 2
