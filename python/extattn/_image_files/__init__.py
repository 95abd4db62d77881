"""Decodes the file behind a Pillow image, where Pillow alone would give wrong pixels unannounced.

It fills in what a damaged JPEG, PNG or TIFF has lost, and misreads a few legal files.
"""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from PIL import Image, ImageFile

from . import bmp, jpeg, png, tiff

# Each takes an image that is not yet loaded, and its file. It raises if the file is damaged, and
# otherwise returns that image, or a corrected one if Pillow would misread it.
_READERS: dict[str | None, Callable[[Any, IO[bytes]], Image.Image]] = {
    "BMP": bmp.read,
    "JPEG": jpeg.read,
    "MPO": jpeg.read,
    "PNG": png.read,
    "TIFF": tiff.read,
}
# What Pillow and its plugins raise on a bad file.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)


def _read(image: ImageFile.ImageFile) -> Image.Image:
    result: Image.Image = image
    if image.format in _READERS and image.fp is not None:
        result = _READERS[image.format](image, image.fp)
    result.load()
    return result


def _reopened(image: ImageFile.ImageFile, file: IO[bytes] | str) -> ImageFile.ImageFile:
    again = Image.open(file, formats=["JPEG" if image.format == "MPO" else str(image.format)])
    again.seek(image.tell())
    return again


def _still_shows_its_file(image: ImageFile.ImageFile) -> bool:
    with suppress(*_DAMAGE), _reopened(image, os.fsdecode(image.filename)) as again:
        return again.tobytes() == image.tobytes()
    return False


def _read_again(image: ImageFile.ImageFile) -> Image.Image:
    """Once an image is loaded, its pixels or its file may have been changed or removed."""
    path = Path(os.fsdecode(image.filename))
    if image.format not in _READERS or not path.is_file():
        return image
    try:
        again = _reopened(image, io.BytesIO(path.read_bytes()))
        result = _read(again)
    except _DAMAGE:
        if _still_shows_its_file(image):
            raise
        return image
    return result if result is not again and _still_shows_its_file(image) else image


def decoded(image: Image.Image) -> Image.Image:
    """The image itself, loaded, or a corrected copy. A damaged file raises OSError."""
    if not isinstance(image, ImageFile.ImageFile):
        return image
    # Loading lets go of the file, so what was found in each frame is kept with the image.
    faults: dict[int, str | None] = vars(image).setdefault("_extattn_faults", {})
    frame, is_loaded = image.tell(), image.format in _READERS and not getattr(image, "tile", None)
    result: Image.Image = image
    if frame not in faults:
        if image.format in _READERS and not is_loaded and image.fp is None:
            raise ValueError("the image's file was closed before its pixels were read")
        try:
            result = _read_again(image) if is_loaded else _read(image)
            if result is not image:
                return result
            faults[frame] = None
        except _DAMAGE as error:
            faults[frame] = f"the {image.format} is truncated or damaged: {str(error).strip()}"
    if faults[frame] is not None:
        raise OSError(faults[frame])
    image.load()
    return image
