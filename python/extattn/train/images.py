"""Reads images as the `extattn` command does. See docs/classify.md."""

from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from .._images import MAX_PIXELS, upright_pixels
from .config import Preprocessing

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF")
_UNIDENTIFIED = "not a JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF image, or a damaged one"
# Formats that cannot be read are here too, so that such a photo is named and not passed over.
_SUFFIXES = (
    ".jpg .jpeg .jpe .jfif .jif .pjpeg .pjp .mpo .png .apng .webp .bmp .tif .tiff .gif "
    ".heic .heics .heif .heifs .hif .avif .avifs .jxl .jp2"
)
_MOST_RESIZED_PIXELS = 2**24

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses twice this
# Photoshop's notes can pass the 1 MB at which Pillow refuses the whole file.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


class NotAnImageError(Exception):
    """A file that is an image neither by its name nor by its content."""


def _on_white(pixels: NDArray[np.uint8]) -> Image.Image:
    image = Image.fromarray(pixels)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")


def _resized(image: Image.Image, wanted: Preprocessing) -> Image.Image:
    resampling = Image.Resampling[wanted.filter.upper()]
    width, height, left, top = wanted.placement(*image.size)
    canvas = Image.new("RGB", (wanted.width, wanted.height), wanted.fill or 0)
    if width * height <= _MOST_RESIZED_PIXELS:
        canvas.paste(image.resize((width, height), resampling), (-left, -top))
        return canvas
    # Resizing only the box that is kept bounds the work for a very long image, but rounds it.
    x0, x1 = max(left, 0), min(left + wanted.width, width)
    y0, y1 = max(top, 0), min(top + wanted.height, height)
    across, down = image.width / width, image.height / height
    box = x0 * across, y0 * down, min(x1 * across, image.width), min(y1 * down, image.height)
    canvas.paste(image.resize((x1 - x0, y1 - y0), resampling, box), (x0 - left, y0 - top))
    return canvas


def read_image(
    path: Path, preprocessing: Preprocessing, full_decode: bool = False
) -> NDArray[np.uint8]:
    """[height, width, 3] at the model's size."""
    named_like_one = path.suffix.lower() in _SUFFIXES.split()
    if not path.is_file():  # reading a pipe would never end
        raise ValueError("not a regular file") if named_like_one else NotAnImageError()
    try:
        # Given a name, Pillow maps some files into memory, and one that shrinks then faults.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as stored:
            if isinstance(stored, JpegImagePlugin.JpegImageFile) and not full_decode:
                stored.draft(None, (preprocessing.least_decoded_side,) * 2)
            pixels = upright_pixels(stored)
    except UnidentifiedImageError:
        raise ValueError(_UNIDENTIFIED) if named_like_one else NotAnImageError() from None
    return np.asarray(_resized(_on_white(pixels), preprocessing))
