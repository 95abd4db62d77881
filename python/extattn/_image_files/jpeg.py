"""Finds the damage of which libjpeg only warns, since Pillow drops its warnings.

libjpeg makes up what it cannot find: data past a scan's end, a restart marker or a Huffman code.
So a copy of the file offers one of each. Whole data never reaches them, but damaged data does,
and then decodes to other pixels. Only a code of 16 ones cannot be offered: libjpeg forbids it.
"""

import io
import re
from typing import IO

from PIL import Image, JpegImagePlugin

_MARKER = re.compile(rb"\xff[^\x00\xff]")
_HUFFMAN_TABLES, _END_OF_IMAGE, _START_OF_SCAN = 0xC4, 0xD9, 0xDA
_RESTARTS = range(0xD0, 0xD8)
_ARITHMETIC_FRAMES = (0xC9, 0xCA, 0xCB)
_FILLER = bytes.fromhex("f7d5eb9cfab6e3d9") * 4
_MAX_SCANS = 100  # as in the command


def _with_spare_codes(tables: bytes) -> bytes:
    """A segment whose Huffman tables each gain a code of every length past their longest."""
    result, start = b"", 0
    while start + 17 <= len(tables):
        counts = tables[start + 1 : start + 17]
        used, end = counts.rstrip(b"\0"), start + 17 + sum(counts)
        spare = min(16 - len(used), max(0, 256 - sum(counts)))
        result += tables[start : start + 1] + (used + b"\1" * spare).ljust(16, b"\0")
        result += tables[start + 17 : end] + bytes(spare)
        start = end
    return (len(result) + 2).to_bytes(2, "big") + result


def _baited(data: bytes) -> bytes:
    """The first image in `data`, with the additions."""
    parts, copied, position = [], 0, 2
    scans, restarts, in_scan, filler = 0, 0, False, _FILLER
    data += b"\xff\xd9"
    while marker := _MARKER.search(data, position):
        code, position = marker[0][1], marker.end()
        if in_scan:
            restart = _RESTARTS[restarts % len(_RESTARTS)]
            if code in _RESTARTS and code != restart:
                raise OSError("a restart marker is missing")
            parts += [data[copied : marker.start()].rstrip(b"\xff"), filler]
            parts += [] if code in _RESTARTS else [bytes([0xFF, restart]), filler]
            copied = marker.start()
        if code == _END_OF_IMAGE:
            break
        if code in _RESTARTS:
            restarts += 1
            continue
        end = position + int.from_bytes(data[position : position + 2], "big")
        if code == _HUFFMAN_TABLES:
            parts += [data[copied:position], _with_spare_codes(data[position + 2 : end])]
            copied = end
        if code in _ARITHMETIC_FRAMES:
            filler = b""  # such data may end early by design
        in_scan, restarts, position = code == _START_OF_SCAN, 0, end
        scans += in_scan
        if scans > _MAX_SCANS:
            raise OSError(f"it has more than {_MAX_SCANS} scans")
    return b"".join([*parts, data[copied:position]])


def read(image: JpegImagePlugin.JpegImageFile, file: IO[bytes]) -> Image.Image:
    file.seek(image.tile[0][2])
    data = file.read()
    baited = JpegImagePlugin.JpegImageFile(io.BytesIO(_baited(data)))
    is_draft = (image.size, image.mode) != (baited.size, baited.mode)
    plain = JpegImagePlugin.JpegImageFile(io.BytesIO(data)) if is_draft else image
    if plain.tobytes() != baited.tobytes():
        raise OSError("its coded data is corrupt or ends too soon")
    return image
