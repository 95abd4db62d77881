"""Each file must decode to the pixels of its clean RGB twin, and resize as Pillow does."""

import io
import os
import struct
import subprocess

import numpy as np
import png
import pytest
import tifffile
from image_files import (
    GREY,
    GREY_ALPHA,
    PHOTO,
    RGBA,
    chunk,
    encoded,
    exif_with,
    heic_of,
    on_white,
)
from PIL import Image, ImageOps

from paths import BIN, CAT


def decode(path, *resize):
    command = [BIN / "dump_pixels", path, *map(str, resize)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return np.asarray(Image.open(io.BytesIO(output)))


def assert_same(pixels, twin):
    np.testing.assert_array_equal(pixels, np.asarray(twin), strict=True)


@pytest.fixture
def saved(tmp_path):
    def save(data):
        # Neither the extension nor the alphabet of a name may matter.
        path = tmp_path / "кот 猫.txt"
        path.write_bytes(data)
        return path

    return save


@pytest.mark.parametrize("image", [PHOTO, GREY, RGBA, PHOTO.quantize(), PHOTO.convert("1")])
@pytest.mark.parametrize("kind", ["BMP", "PNG", "TIFF"])
def test_what_pillow_saves_decodes_as_in_pillow(saved, kind, image):
    path = saved(encoded(image, kind, big_tiff=True))
    assert_same(decode(path), on_white(Image.open(path)))


@pytest.mark.parametrize("image", [PHOTO, GREY, RGBA, GREY_ALPHA], ids=lambda image: image.mode)
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("layout", ["strips", "tiles", "planes", "big-endian"])
def test_tiff_depths_and_layouts(tmp_path, image, bits, layout):
    samples = np.asarray(image) * (np.uint16(257) if bits == 16 else np.uint8(1))
    options = {
        "photometric": "rgb" if image.mode.startswith("RGB") else "minisblack",
        "extrasamples": ["unassalpha"] if image.mode.endswith("A") else None,
        "tile": (32, 32) if layout == "tiles" else None,
        "byteorder": ">" if layout == "big-endian" else "<",
    }
    if layout == "planes" and samples.ndim == 3:
        samples, options["planarconfig"] = np.moveaxis(samples, 2, 0), "separate"
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    assert_same(decode(tmp_path / "a.tif"), on_white(image))


def test_a_tiff_says_what_its_fourth_sample_is(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.asarray(RGBA.convert("RGBa")), extrasamples=["assocalpha"])
    assert_same(decode(path), on_white(RGBA))
    tifffile.imwrite(path, np.asarray(RGBA), photometric="rgb", extrasamples=["unspecified"])
    assert_same(decode(path), PHOTO)


@pytest.mark.parametrize("opaque", [False, True])
def test_a_bmp_with_colour_masks(saved, opaque):
    image = Image.merge("RGBA", [*PHOTO.split(), Image.new("L", PHOTO.size)]) if opaque else RGBA
    masks = (0xFF0000, 0xFF00, 0xFF, 0 if opaque else 0xFF000000)
    header = struct.pack("<IiiHHI20x4I68x", 124, image.width, -image.height, 1, 32, 3, *masks)
    data = b"BM" + struct.pack("<8xI", 14 + len(header)) + header + image.tobytes("raw", "BGRA")
    assert_same(decode(saved(data)), PHOTO if opaque else on_white(RGBA))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(saved, kind, orientation):
    image = PHOTO if kind == "JPEG" else RGBA
    twin = on_white(Image.open(io.BytesIO(encoded(image, kind))))
    twin.info["exif"] = exif_with(orientation).tobytes()
    path = saved(encoded(image, kind, exif=exif_with(orientation)))
    assert_same(decode(path), ImageOps.exif_transpose(twin))


def test_exif_after_the_pixels_of_a_png(saved):
    clean = encoded(PHOTO, "PNG")
    data = clean[:-12] + chunk(b"eXIf", exif_with(6).tobytes()[6:]) + clean[-12:]
    assert_same(decode(saved(data)), PHOTO.rotate(-90, expand=True))


def test_the_shared_exif_photos(shared_images):
    paths = sorted(shared_images.glob("exif/*.jpg"))
    assert len(paths) == 8
    for path in paths:
        assert_same(decode(path), ImageOps.exif_transpose(Image.open(path)))


def png_by_the_specification(path):
    """Pillow gets the transparency of some of these wrong, so PyPNG reads the samples."""
    reader = png.Reader(bytes=path.read_bytes())
    width, height, rows, info = reader.read()
    samples = np.array(list(rows), int).reshape(height, width, -1)
    if reader.colormap:
        return Image.fromarray(np.array(reader.palette(alpha="force"), np.uint8)[samples[..., 0]])
    full = 2 ** info["bitdepth"] - 1
    if not info["alpha"]:
        clear = (samples == info.get("transparent", -1)).all(axis=2)
        samples = np.dstack([samples, np.where(clear, 0, full)])
    return Image.fromarray((samples >> 8 if full > 255 else samples * 255 // full).astype(np.uint8))


def test_every_kind_of_png(shared_images):
    paths = sorted(shared_images.glob("pngsuite/*.png"))
    assert len(paths) > 150
    for path in paths:
        assert np.array_equal(decode(path), on_white(png_by_the_specification(path))), path.name


def test_resizing_gives_the_bytes_that_pillow_gives(saved, targets):
    pytest.importorskip("PIL", minversion="13", reason="older Pillow always filters x first")
    random = np.random.default_rng(0)
    sizes = [
        (451, 300, 32, 32),
        (2000, 1500, 224, 224),
        (1100, 40, 32, 32),
        (1, 1, 32, 32),
        (32, 32, 32, 32),
    ]
    # On each side of where Pillow changes the order of the axes.
    sizes += [(42, 52, 32, 32), (42, 53, 32, 32), (20, 32, 32, 32), (20, 33, 32, 32)]
    sizes += [tuple(random.integers(1, 90, 4).tolist()) for _ in range(6)]
    for width, height, *size in sizes:
        image = Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))
        path = saved(encoded(image, "BMP"))
        for name in ("bilinear", "bicubic"):
            want = image.resize(size, Image.Resampling[name.upper()])
            for target in targets:
                assert_same(decode(path, target, name, *size), want)


@pytest.mark.parametrize("image", [GREY, RGBA])
@pytest.mark.parametrize("size", [(31, 20), (90, 7), (89, 7), (200, 99)])
def test_any_format_resizes_as_its_rgb_does(saved, targets, image, size):
    resize = (targets[0], "bicubic", *size)
    want = decode(saved(encoded(on_white(image), "BMP")), *resize)
    assert_same(decode(saved(encoded(image, "TIFF" if image is RGBA else "BMP")), *resize), want)


def damaged_files():
    yield "empty", b"", "the file is empty"
    yield (
        "text",
        b"BMW parts list, page one",
        "not a JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF image",
    )
    yield "video", b"\0\0\0\x14ftypisom\0\0\0\0mp41", "not a JPEG"
    for kind in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF"):
        whole = encoded(PHOTO, kind)
        for kept in (20, len(whole) // 2, len(whole) - 20):
            yield f"{kind}-{kept}", whole[:kept], "truncated"
    whole = encoded(PHOTO, "JPEG", progressive=True)
    yield "last-scan-missing", whole[: whole.rindex(b"\xff\xda")], "truncated"
    thumbnail = b"Exif\0\0" + encoded(GREY, "JPEG")
    yield "only-thumbnail-ends", encoded(PHOTO, "JPEG", exif=thumbnail)[:-500], "truncated"
    yield "closed-early", encoded(PHOTO, "JPEG")[:-500] + b"\xff\xd9", "premature end"
    whole = encoded(PHOTO, "PNG")
    yield "checksum", whole[:-14] + b"xx" + whole[-12:], "CRC error"
    huge = chunk(b"IHDR", struct.pack(">IIB4x", 20000, 20000, 8))
    yield "too-many-pixels", whole[:8] + huge + whole[33:], "20000 x 20000 pixels is past the limit"
    yield "float", encoded(GREY.convert("F"), "TIFF"), "cannot decode the TIFF"


def test_a_damaged_file_is_named_and_the_others_still_run(extattn, tmp_path):
    causes = {}
    for name, data, cause in damaged_files():
        (tmp_path / name).write_bytes(data)
        causes[str(tmp_path / name)] = cause
    causes[str(tmp_path / "absent")] = "No such file"
    causes["/dev/null"] = "not a regular file"

    result = extattn("classify", *causes, CAT, "--json")
    *failures, cat = result.lines
    assert result.status == 1
    assert cat["top"][0]["label"] == "Egyptian cat"
    for line, (path, cause) in zip(failures, causes.items(), strict=True):
        assert line.keys() == {"image", "error"}, path
        assert line["image"] == path
        assert cause in line["error"], path
    assert result.stderr.splitlines() == [f"extattn: {f['image']}: {f['error']}" for f in failures]


def test_only_heic_and_avif_need_their_libraries(extattn, tmp_path):
    for name in ("libheif.so.1", *(f"libavif.so.{version}" for version in range(13, 20))):
        (tmp_path / name).write_bytes(b"")
    files = {"a.heic": heic_of(PHOTO), "a.avif": encoded(PHOTO, "AVIF", speed=10)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    without = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    heic, avif, cat = extattn("classify", *files, CAT, "--json", env=without, cwd=tmp_path).lines
    assert heic["error"].startswith("reading HEIC needs the library libheif.so.1")
    assert avif["error"].startswith("reading AVIF needs the library libavif.so.")
    assert cat["top"][0]["label"] == "Egyptian cat"
