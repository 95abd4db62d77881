"""--maps, and what eval says of each class and slot."""

import shutil

import numpy as np
import pytest
from PIL import Image

import small_models
from paths import CAT

TILE, PITCH = 128, 130
MODEL = small_models.vit(
    [
        small_models.SELF,
        small_models.EXTERNAL | {"slots": 4, "heads": 2, "norm": "softmax"},
        small_models.HYBRID | {"slots": 9},
    ]
)


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / "photos" / name / f"{i}.png" for i, name in enumerate("aaabbg")]
    for i, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(CAT).rotate(50 * i, fillcolor=(50 * i, 0, 250 - 50 * i)).save(path)
    return paths


def assert_tile_shows(sheet, column, line, photo, weights):
    """A tile is the mean of the photo and the heat, whose red and green add up to the level."""
    tile = np.asarray(Image.open(sheet), float)[line * PITCH :, column * PITCH :][:TILE, :TILE]
    under = np.asarray(Image.open(photo).resize((TILE, TILE), Image.Resampling.BILINEAR))
    level = (2 * tile - under)[..., :2].sum(2) / 510
    heat = weights[1:].reshape(5, 5).astype(np.float32)
    heat = Image.fromarray((heat - heat.min()) / np.ptp(heat))
    want = np.asarray(heat.resize((TILE, TILE), Image.Resampling.BILINEAR))
    below_the_number = slice(14, None)
    np.testing.assert_allclose(level[below_the_number], want[below_the_number], atol=0.03)


def test_maps_show_each_slots_attention(extattn, targets, tmp_path):
    model, network = small_models.make(tmp_path, MODEL)
    for target in targets:
        folder = tmp_path / target / "maps"
        options = ("--model", model, "--maps", folder, "--all-slots", "--target", target, "--json")
        first, second = extattn("classify", CAT, CAT, *options).lines
        names = ["block1.head0", "block1.head1", "block2"]
        assert first["maps"] == [str(folder / f"1-cat.{name}.png") for name in names]
        assert sorted(map(str, folder.iterdir())) == first["maps"] + second["maps"]
        for sheet, (block, head, side) in zip(
            first["maps"], [(1, 0, 2), (1, 1, 2), (2, 0, 3)], strict=True
        ):
            for slot in range(side * side):
                weights = network.attention[block][:, head, slot]
                assert_tile_shows(sheet, slot % side, slot // side, CAT, weights)


def test_by_default_the_slots_that_matter_most_are_on_one_scale(extattn, tmp_path):
    model, network = small_models.make(tmp_path, MODEL)
    (line,) = extattn("classify", CAT, "--model", model, "--maps", tmp_path, "--json").lines
    assert line["maps"] == [str(tmp_path / f"1-cat.block{i}.top.png") for i in (1, 2)]
    side, bilinear = 320, Image.Resampling.BILINEAR
    photo = np.asarray(Image.open(CAT).convert("RGB").resize((side, side), bilinear), float)
    for block, path in enumerate(line["maps"], 1):
        heat = network.attention[block][1:].reshape(25, -1).T.astype(np.float32)
        lengths = np.linalg.norm(network.tensors[f"blocks.{block}.attention.mv"], axis=0)
        shown = heat[np.argsort(-heat.std(1) * lengths)[:5]]
        sheet = np.asarray(Image.open(path), float)
        assert np.array_equal(sheet[:side, :side], photo)
        for place, level in enumerate((shown - shown.min()) / np.ptp(shown), 1):
            tile = sheet[place // 3 * (side + 2) :, place % 3 * (side + 2) :][:side, :side]
            got = (3 * tile - photo.mean(2, keepdims=True))[..., :2].sum(2) / 1020
            want = np.asarray(Image.fromarray(level.reshape(5, 5)).resize((side, side), bilinear))
            np.testing.assert_allclose(got[35:], want[35:], atol=0.03)
        bar = (3 * sheet[2 * (side + 2)] - 128)[:, :2].sum(1) / 1020
        np.testing.assert_allclose(bar, np.linspace(0, 1, len(bar)), atol=0.01)


def test_maps_that_cannot_be_made(extattn, tmp_path):
    model, _ = small_models.make(tmp_path, small_models.MODELS["ViT"])
    result = extattn("classify", CAT, "--model", model, "--maps", tmp_path / "maps")
    assert (result.status, "no memory slots" in result.stderr) == (1, True)
    result = extattn("classify", CAT, "--maps", model)
    assert (result.status, result.stderr.startswith(f"extattn: {model}: ")) == (1, True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", ["classify", "eval"])
@pytest.mark.parametrize("maps", ["maps", ".", "a/../b/inner"])
def test_a_later_run_does_not_take_the_sheets(extattn, tmp_path, photos, command, maps):
    model, _ = small_models.make(tmp_path, MODEL)
    folder = tmp_path / "photos"

    def images_of(*arguments):
        result = extattn(command, ".", "--model", model, "--json", *arguments, cwd=folder)
        assert result.status == 0
        return sum(line.get("images", 1) for line in result.lines)

    assert images_of("--maps", maps) == len(photos)
    first = contents(folder)
    assert len(first) > len(photos)
    assert images_of("--maps", folder / maps) == images_of() == len(photos)
    assert contents(folder) == first


def test_a_shells_wildcard_does_not_bring_the_sheets_back(extattn, tmp_path):
    shutil.copy(CAT, tmp_path)
    for _ in range(2):
        (line,) = extattn("classify", *tmp_path.glob("*.png"), "--maps", tmp_path, "--json").lines
        assert line["image"] == str(tmp_path / "cat.png")


def test_no_file_is_written_over(extattn, tmp_path, photos):
    model, _ = small_models.make(tmp_path, MODEL)
    maps = tmp_path / "maps"
    (maps / "1-0.block2.png").mkdir(parents=True)
    (maps / "1-0.block1.head1.png").symlink_to(tmp_path / "nowhere")
    own_photo = shutil.copy(CAT, maps / "1-0.block1.head0.png")
    namesake = shutil.copy(photos[1], tmp_path / "0.png")
    for photo in (photos[0], namesake):
        before = contents(tmp_path)
        result = extattn(
            "classify", photo, "--model", model, "--maps", maps, "--all-slots", "--json"
        )
        after = contents(tmp_path)
        assert (result.status, after.items() >= before.items()) == (0, True)
        assert sorted(map(str, after.keys() - before.keys())) == result.lines[0]["maps"]
        assert "have their names: 3" in result.stderr
    (maps / "1-0.block1.head1.png").unlink()
    assert [line["image"] for line in extattn("classify", maps, "--json").lines] == [str(own_photo)]


def test_eval_finds_the_images_that_excite_each_slot(extattn, tmp_path, photos):
    model, network = small_models.make(tmp_path, MODEL)
    attention = {}
    for photo in photos:
        network.logits(photo)
        attention[str(photo)] = dict(network.attention)
    options = ("--model", model, "--slot-images", 2)
    (line,) = extattn("eval", tmp_path / "photos", *options, "--maps", tmp_path, "--json").lines

    assert len(line["slots"]) == 2 * 4 + 9
    for slot in line["slots"]:
        weights = {k: a[slot["block"]][:, slot["head"], slot["slot"]] for k, a in attention.items()}
        peaks = sorted((w[1:].max() for w in weights.values()), reverse=True)
        assert [image["peak"] for image in slot["images"]] == pytest.approx(peaks[:2], rel=1e-3)
        for rank, image in enumerate(slot["images"]):
            path = image["image"]
            assert image["peak"] == pytest.approx(weights[path][1:].max(), rel=1e-3)
            if slot["block"] == 2:
                line_number, column = divmod(2 * slot["slot"] + rank, 6)
                sheet = tmp_path / "slots.block2.png"
                assert_tile_shows(sheet, column, line_number, path, weights[path])
    best = "  ".join(image["image"] for image in line["slots"][-1]["images"])
    assert f"    2    0    8  {best}\n" in extattn("eval", tmp_path / "photos", *options).stdout


def test_eval_gives_each_class_and_the_confusion(extattn, tmp_path):
    for name in ("cat/1.png", "cat/2.png", "truck/1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(CAT, tmp_path / name)
    (line,) = extattn(
        "eval", "--model", "cifar10", tmp_path, "--json", "--top", 10, "--slot-images", 0
    ).lines
    assert line["classes"] == {
        "cat": {"images": 2, "top1": 1, "top10": 1},
        "truck": {"images": 1, "top1": 0, "top10": 1},
    }
    assert (line["confusion"], line["slots"]) == ({"cat": {"cat": 2}, "truck": {"cat": 1}}, [])
    rows = [
        row.split()
        for row in extattn("eval", "--model", "cifar10", tmp_path).stdout.splitlines()[-2:]
    ]
    assert rows == [["100.0%", "2", "2", "0", "A", "cat"], ["0.0%", "1", "1", "0", "B", "truck"]]


def test_many_classes_are_listed_with_their_commonest_mistake(extattn, tmp_path):
    labels = [f"class{i:02}" for i in range(21)]
    model, network = small_models.make(tmp_path, MODEL | {"labels": labels})
    for label in labels:
        (tmp_path / label).mkdir()
        (tmp_path / label / "cat.png").symlink_to(CAT)
    chosen = labels[network.logits(CAT).argmax()]
    rows = extattn("eval", tmp_path, "--model", model).stdout.splitlines()[-21:]
    assert rows == [
        f" 100.0%       1  {name}" if name == chosen else f"   0.0%       1  {name} -> {chosen} (1)"
        for name in labels
    ]
