"""Pillow checks neither the sums nor the length of a PNG's pixel data."""

import io
import struct
import zlib
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin

_GREY, _RGB, _PALETTE = 0, 2, 3
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, 4: 2, 6: 4}
# Each pass's first column, first row and steps between them.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2))
_PASSES = (((0, 0, 1, 1),), (*_ADAM7, (0, 1, 1, 2)))


def _checked_pixel_chunks(data: bytes, start: int) -> list[memoryview]:
    chunks = []
    while data[start + 4 : start + 8] == b"IDAT":
        end = start + 8 + int.from_bytes(data[start : start + 4], "big")
        named = memoryview(data)[start + 4 : end]
        if zlib.crc32(named).to_bytes(4, "big") != data[end : end + 4]:
            raise OSError("IDAT: CRC error" if end + 4 <= len(data) else "its pixel data is cut")
        chunks.append(named[4:])
        start = end + 4
    return chunks


def _inflated_bytes(size: tuple[int, int], pixel_bits: int, interlaced: bool) -> int:
    total = 0
    for left, top, across, down in _PASSES[interlaced]:
        if columns := len(range(left, size[0], across)):
            total += len(range(top, size[1], down)) * (1 + (columns * pixel_bits + 7) // 8)
    return total


def _ends_in_a_blank_row(image: Image.Image) -> bool:
    rows = range(max(0, image.height - 2), image.height)  # an interlaced one ends on an odd row
    return not all(any(image.crop((0, y, image.width, y + 1)).tobytes()) for y in rows)


def _with_key_colour_white(image: Image.Image, data: bytes, bits: int) -> Image.Image:
    """Pillow scales the samples to 8 bits, but not the colour that stands for transparency."""
    pixels, key = np.array(image), image.info["transparency"]
    if bits == 16:
        low_bytes = PngImagePlugin.PngImageFile(io.BytesIO(data))
        low_bytes.tile = [low_bytes.tile[0]._replace(args="RGB;16L")]
        pixels[(pixels.astype(np.uint16) << 8 | np.asarray(low_bytes) == key).all(axis=2)] = 255
    else:
        most = 2**bits - 1
        # From version 13.1 Pillow scales a grey key, which repeats its bits.
        pixels[pixels // (255 // most) == key & most] = 255
    result = Image.fromarray(pixels)
    result.info = {name: value for name, value in image.info.items() if name != "transparency"}
    return result


def read(image: PngImagePlugin.PngImageFile, file: IO[bytes]) -> Image.Image:
    if image.tell() > 0:
        return image
    position = file.tell()
    file.seek(0)
    data = file.read()
    file.seek(position)
    bits, kind, interlaced = struct.unpack_from("BB2x?", data, 24)
    if kind == _PALETTE and image.palette is None:
        raise OSError("its palette is missing")
    chunks = _checked_pixel_chunks(data, image.tile[0][2] - 8)
    if _ends_in_a_blank_row(image):
        wanted = _inflated_bytes(image.size, bits * _SAMPLES[kind], interlaced)
        if len(zlib.decompressobj().decompress(b"".join(chunks), wanted)) < wanted:
            raise OSError("not enough image data")
    if "transparency" in image.info and (kind, bits) in ((_GREY, 2), (_GREY, 4), (_RGB, 16)):
        return _with_key_colour_white(image, data, bits)
    return image
