"""The command, the trainer and Python's Classifier see the same pixels in a file."""

import io
import subprocess
import sys

import image_files
import numpy as np
import pytest
from image_files import FIXTURES, GREY, PHOTO, encoded, exif_with, on_white
from PIL import Image, ImageOps

from extattn import Classifier
from extattn._images import upright_pixels
from extattn.train.config import Preprocessing
from extattn.train.images import read_image
from paths import BIN, ROOT

CLASSIFIER = Classifier("cifar10", threads=1)
# The system's libheif and libavif are not Pillow's, and versions round colours differently.
ROUNDING = {"heic": 2, "avif": 5}


def by_the_command(path):
    result = subprocess.run([BIN / "dump_pixels", path], capture_output=True, check=True)
    assert not result.stderr
    return np.asarray(Image.open(io.BytesIO(result.stdout)))


def assert_all_see(path, image, rounding=0):
    want = np.asarray(on_white(image))
    pixels = by_the_command(path)
    assert pixels.shape == want.shape, path.name
    assert np.abs(pixels.astype(int) - want).max() <= rounding, path.name
    assert np.array_equal(read_image(path, Preprocessing(*image.size)), want), path.name
    logits = CLASSIFIER.logits(want)
    with Image.open(path) as lazy, Image.open(path) as loaded:
        loaded.load()
        for each in (lazy, lazy, loaded):
            assert np.array_equal(CLASSIFIER.logits(each), logits), path.name


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    "kind", ["avif", "bmp", "gif", "heic", "jpeg", "png", "tiff", "turned", "webp"]
)
def test_all_see_pillows_upright_pixels(tmp_path, kind):
    for name, data in getattr(image_files, f"{kind}_files")():
        want = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        assert_all_see(written(tmp_path / name, data), want, ROUNDING.get(kind, 0))


@pytest.mark.parametrize(("side", "scale"), [(511, 1), (512, 2), (1023, 2), (1101, 4), (2050, 8)])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}])
def test_a_large_jpeg_is_reduced_alike(extattn, tmp_path, side, scale, options):
    data = encoded(PHOTO.resize((side + 77, side)), "JPEG", exif=exif_with(6), **options)
    path = written(tmp_path / "large.jpg", data)
    for is_full, divisor in ((False, scale), (True, 1)):
        with Image.open(path) as image:
            image.draft(None, (side // divisor,) * 2)
            assert image.height == -(-side // divisor)
            want = np.asarray(ImageOps.exif_transpose(image))
        (line,) = extattn(
            "embed", path, "--json", "--model", "cifar10", *["--full-decode"] * is_full
        ).lines
        assert line["embedding"] == CLASSIFIER.embed(want).tolist()
        trainers = read_image(path, Preprocessing(), is_full)
        assert np.array_equal(trainers, Image.fromarray(want).resize((32, 32)))


def test_all_see_the_true_pixels_where_pillow_does_not(tmp_path):
    for name, data, want in image_files.misread_files():
        assert_all_see(written(tmp_path / name, data), want)


@pytest.mark.parametrize(
    "name",
    [
        "grey16.png",
        "no-end-chunk.png",
        "rgb565.bmp",
        "unused-fourth-byte.bmp",
        "xmp-orientation.jpg",
    ],
)
def test_an_odd_file_is_the_cat(name):
    path = FIXTURES / "odd" / name
    want = ImageOps.exif_transpose(Image.open(path))
    if want.mode == "I;16":
        want = Image.fromarray((np.asarray(want) >> 8).astype(np.uint8))
    assert want.size == (200, 132)
    assert_all_see(path, want)
    assert CLASSIFIER(Image.open(path))[0].label == "cat"


def test_all_refuse_a_damaged_file_and_print_nothing(extattn, tmp_path, capfd):
    paths = [written(tmp_path / f"{name}.jpg", data) for name, data in image_files.damaged_files()]
    result = extattn("classify", *paths, "--json")
    assert [line["image"] for line in result.lines if "error" in line] == list(map(str, paths))
    assert len(result.stderr.splitlines()) == len(paths)
    for path in paths:
        with pytest.raises((OSError, ValueError), match=r"damaged|[Tt]runcated|decoder"):
            read_image(path, Preprocessing())
        try:
            image = Image.open(path)
        except OSError:
            continue
        for _ in range(2):
            with pytest.raises(OSError, match="truncated or damaged"):
                CLASSIFIER(image)
    assert capfd.readouterr() == ("", "")


def test_the_command_and_python_agree_on_random_damage(extattn, tmp_path):
    random, paths = np.random.default_rng(0), []
    wholes = [encoded(PHOTO, "JPEG", progressive=True), encoded(PHOTO, "PNG")]
    wholes += [encoded(PHOTO, "JPEG", restart_marker_blocks=blocks) for blocks in (0, 3)]
    wholes += [encoded(PHOTO, "TIFF", compression=name) for name in ("jpeg", "packbits")]
    for whole in [*wholes, encoded(PHOTO, "GIF")] * 20:
        at = int(random.integers(len(whole) // 2, len(whole) * 3 // 4))
        data = image_files.spoilt(whole, at, random.bytes(8))
        paths.append(written(tmp_path / f"{len(paths)}.jpg", data))

    def is_refused(path):
        try:
            read_image(path, Preprocessing())
        except OSError:
            return True
        return False

    refused = ["error" in line for line in extattn("classify", *paths, "--json").lines]
    assert sum(refused) > len(paths) / 3
    assert list(map(is_refused, paths)) == refused


def test_damage_is_found_in_a_loaded_image_until_it_is_changed(tmp_path):
    image = Image.open(written(tmp_path / "a.jpg", encoded(PHOTO, "JPEG")[:-99] + b"\xff\xd9"))
    image.load()
    with pytest.raises(OSError, match="damaged"):
        upright_pixels(image)
    image = Image.open(tmp_path / "a.jpg")
    image.paste(PHOTO)
    np.testing.assert_array_equal(upright_pixels(image), PHOTO)


def test_the_callers_image_is_not_changed_or_turned_twice():
    image = Image.open(io.BytesIO(encoded(PHOTO, "PNG", exif=exif_with(6))))
    want, info = PHOTO.rotate(-90, expand=True), dict(image.info)
    for each in (image, image.convert("RGB"), ImageOps.exif_transpose(image)):
        np.testing.assert_array_equal(upright_pixels(each), want)
    assert (image.tobytes(), image.info) == (PHOTO.tobytes(), info)


@pytest.mark.parametrize("kind", ["GIF", "MPO", "PNG", "TIFF", "WEBP"])
def test_a_frame_that_the_caller_chose_is_kept(kind):
    data = encoded(PHOTO, kind, **image_files.LATER_FRAMES)
    image, want = Image.open(io.BytesIO(data)), Image.open(io.BytesIO(data))
    for frame in (0, 1, 0):
        image.seek(frame)
        want.seek(frame)
        np.testing.assert_array_equal(CLASSIFIER.logits(image), CLASSIFIER.logits(on_white(want)))


def test_a_draft_is_kept():
    image = Image.open(io.BytesIO(encoded(PHOTO, "JPEG")))
    image.draft("L", (45, 30))
    assert upright_pixels(image).shape == (30, 45)


def test_wide_modes_are_scaled_or_refused():
    grey = np.asarray(GREY)
    for samples in (grey * np.uint16(257), grey * np.int32(257), np.int32(grey), np.float32(grey)):
        np.testing.assert_array_equal(upright_pixels(Image.fromarray(samples)), grey)
    for samples in (np.float32(grey / 255), grey * np.int32(-1), grey * np.int32(2**16)):
        with pytest.raises(ValueError, match="scale it to 8 bits"):
            upright_pixels(Image.fromarray(samples))


def test_the_package_does_not_need_pillow():
    code = "import sys, extattn; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT / "python").returncode == 0
