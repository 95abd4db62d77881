"""Long runs, and input past the limits."""

import ctypes
import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
from image_files import chunk, encoded
from PIL import Image

import model_files
import small_models
from paths import BIN, CAT

# A fresh, small parent, since a child's peak memory starts from its parent's.
MEASURE = """
import os, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024, file=sys.stderr)
"""


def measured(*arguments):
    """The exit status, the peak bytes, stdout and the messages."""
    command = [sys.executable, "-S", "-c", MEASURE, BIN / "extattn", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    *messages, figures = result.stderr.splitlines()
    return *map(int, figures.split()), result.stdout, messages


def test_many_files_stay_in_order_and_take_little_memory(tmp_path):
    smallest = small_models.describe([], small_models.patches(4, 2), {"width": 2, "height": 2})
    model, _ = small_models.make(tmp_path, smallest)
    photo, few = tmp_path / "photo.jpg", tmp_path / "few"
    Image.new("RGB", (2, 2)).save(photo)
    few.mkdir()
    names = [f"{i:03}.jpg" for i in range(1000)]
    for name in names:
        os.link(photo, few / name)
    # A folder is read once for each time that it is named.
    options = ("--model", model, "--json", "--top", 1)
    _, at_rest, _, _ = measured("classify", few, *options)
    status, peak, output, _ = measured("classify", *[few] * 100, *options)
    assert status == 0
    images = [json.loads(line)["image"] for line in output.splitlines()]
    assert images == [str(few / name) for name in names] * 100
    assert peak - at_rest < 10e6


def test_links_that_loop_do_not_stop_a_run(extattn, tmp_path):
    folders = [tmp_path / f"{i:02}" for i in range(15)]
    for folder in folders:
        folder.mkdir()
        (folder / "cat.png").symlink_to(CAT)
        for other in folders:
            (folder / f"to-{other.name}").symlink_to(other)
    (tmp_path / "itself.png").symlink_to("itself.png")
    os.mkfifo(tmp_path / "pipe.png")
    result = extattn("classify", tmp_path, "--json")
    assert result.status == 1
    assert ["top" in line for line in result.lines] == [True] * 15 + [False] * 2


def obey_permissions():
    """Root reads any file, unless it gives up two capabilities. For others this does nothing."""
    drop_from_bounding_set, override, read_and_search = 24, 1, 2
    for capability in (override, read_and_search):
        ctypes.CDLL(None).prctl(drop_from_bounding_set, ctypes.c_ulong(capability))


def test_what_cannot_be_read_does_not_stop_a_run(extattn, tmp_path):
    (tmp_path / "b").mkdir(mode=0)
    for name, mode in (("a.png", 0), ("c.png", 0o644)):
        shutil.copy(CAT, tmp_path / name).chmod(mode)
    result = extattn("classify", tmp_path, "--json", preexec_fn=obey_permissions)
    assert result.status == 1
    assert [line.get("error") for line in result.lines] == ["Permission denied"] * 2 + [None]


def test_a_full_disk_leaves_earlier_maps_whole(extattn, tmp_path):
    def read_maps():
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert extattn("classify", CAT, "--maps", tmp_path).status == 0
    earlier = read_maps()
    result = extattn("classify", CAT, "--maps", tmp_path, preexec_fn=fill_the_disk)
    assert result.status == 1
    assert f"cannot write {tmp_path}/1-cat.block0.top.png: File too large" in result.stderr
    assert read_maps() == earlier


def test_a_closed_pipe_ends_the_run(tmp_path):
    read, write = os.pipe()
    os.close(read)
    command = [BIN / "extattn", "classify", *[CAT] * 500, tmp_path / "never-reached.png", "--json"]
    result = subprocess.run(command, stdout=write, stderr=subprocess.PIPE, text=True, timeout=60)
    os.close(write)
    assert (result.returncode, result.stderr) == (1, "extattn: cannot write the output\n")


def test_a_photo_of_200_megapixels_is_classified(extattn, tmp_path):
    Image.open(CAT).convert("L").resize((16384, 12288), 0).save(tmp_path / "large.jpg")
    Image.open(CAT).convert("L").save(tmp_path / "small.jpg")
    large, small = extattn("classify", tmp_path, "--json", "--top", 1).lines
    assert large["top"][0]["label"] == small["top"][0]["label"]


def test_text_in_a_png_is_not_inflated(tmp_path):
    photo, after_header = CAT.read_bytes(), 33
    text = chunk(b"zTXt", b"Comment\0\0" + zlib.compress(b"a" * 7_000_000))
    (tmp_path / "cat.png").write_bytes(photo[:after_header] + text * 50 + photo[after_header:])
    status, peak, _, _ = measured("classify", tmp_path)
    assert (status, peak < 100e6) == (0, True)


def huge_header(kind):
    sides = {
        "BMP": lambda *size: [struct.pack("<ii", size[0], size[1])],
        "AVIF": lambda *size: [b"ispe" + struct.pack(">4xII", *size)],
        "GIF": lambda *size: [struct.pack("<HH", *size)],
        "HEIF": lambda *size: [b"ispe" + struct.pack(">4xII", *size)],
        "JPEG": lambda *size: [struct.pack(">HH", size[1], size[0])],
        "PNG": lambda *size: [chunk(b"IHDR", struct.pack(">II5B", *size, 8, 2, 0, 0, 0))],
        "TIFF": lambda *size: [struct.pack("<HHII", 256 + i, 4, 1, size[i]) for i in (0, 1)],
        "WEBP": lambda *size: [b"".join((side - 1).to_bytes(3, "little") for side in size)],
    }[kind]
    data = encoded(Image.new("RGB", (70, 74)), kind, xmp=b"makes a WebP state its canvas")
    for small, huge in zip(sides(70, 74), sides(20000, 20000), strict=True):
        data = data.replace(small, huge, 1)
    return data


@pytest.mark.parametrize("kind", ["AVIF", "BMP", "GIF", "HEIF", "JPEG", "PNG", "TIFF", "WEBP"])
def test_a_huge_image_is_refused_by_its_header(tmp_path, kind):
    path = tmp_path / "huge"
    path.write_bytes(huge_header(kind))
    os.truncate(path, 1_200_000_000)
    status, peak, _, (message,) = measured("classify", path)
    assert (status, "20000" in message, "is past the limit" in message) == (1, True, True)
    assert peak < 200e6


def empty_tensors(count):
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    return {str(i): entry for i in range(count)}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (lambda: empty_tensors(100_001), "more than 100000 tensors"),
        (lambda: {"__metadata__": dict.fromkeys(map(str, range(1_000_001)), "")}, "1000000 values"),
        (lambda: {str(i): {} for i in range(999_990)}, "more than 100000 tensors"),
    ],
)
def test_a_huge_header_is_refused_in_little_memory(tmp_path, header, cause):
    path = tmp_path / "model.safetensors"
    path.write_bytes(model_files.join(header(), b""))
    status, peak, _, (message,) = measured("classify", CAT, "--model", path)
    assert (status, cause in message) == (1, True)
    assert peak < 200e6
