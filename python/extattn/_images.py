"""Turns a Pillow image into the pixels that the command reads from its file.

This needs Pillow, so import it only once an image has come from there.
"""

import struct

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from ._image_files import decoded

# The runtime's limits, which are applied here before anything is decoded.
MAX_PIXELS, _MAX_SIDE = 2**28, 2**20

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _turn(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also rewrites the EXIF, which fails on some cameras' tags.
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return None  # unreadable EXIF costs no pixels


def _sample_bits(image: Image.Image, samples: NDArray[np.generic]) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits: int = image.tag_v2[ExifTags.Base.BitsPerSample][0]
        if bits > 16:
            raise ValueError("samples of more than 16 bits are not supported")
        return bits
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        return 16
    # Nothing but the values tells the range of the modes I and F.
    least, greatest = samples.min().item(), samples.max().item()
    if least >= 0 and greatest <= 255 and not (image.mode == "F" and 0 < greatest <= 1):
        return 8
    if least >= 0 and greatest <= 65535 and image.mode == "I":
        return 16
    raise ValueError(
        f"an image of mode {image.mode} with samples from {least:g} to {greatest:g} has no known "
        "white: scale it to 8 bits"
    )


def _scaled_to_8_bits(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    grey = (samples.clip(0) // 2 ** (_sample_bits(image, samples) - 8)).astype(np.uint8)
    # Pillow heeds a TIFF's "zero is white" only up to 8 bits.
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        grey = ~grey
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _in_a_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return _scaled_to_8_bits(image)
    if image.mode == "La":
        image = image.convert("LA")
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def upright_pixels(image: Image.Image) -> NDArray[np.uint8]:
    """[H, W] grey, [H, W, 3] RGB or [H, W, 4] RGBA. A damaged file raises OSError."""
    if image.width * image.height > MAX_PIXELS or max(image.size) > _MAX_SIDE:
        raise ValueError(
            f"{image.width} x {image.height} pixels is past the limit of {MAX_PIXELS} in all and "
            f"{_MAX_SIDE} a side"
        )
    image = decoded(image)
    plain, turn = _in_a_plain_mode(image), _turn(image)
    return np.asarray(plain if turn is None else plain.transpose(turn))
