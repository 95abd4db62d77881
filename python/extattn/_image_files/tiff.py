import threading
from typing import IO

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from .libtiff import check_pixel_data

_SEPARATE_PLANES, _YCBCR, _PREMULTIPLIED = 2, 6, 1
_CHOOSING = threading.Lock()


class _ThroughLibtiff(TiffImagePlugin.TiffImageFile):
    def _setup(self) -> None:
        # Pillow offers this choice only as a global. A thread that sees it set loses nothing.
        with _CHOOSING:
            before, TiffImagePlugin.READ_LIBTIFF = TiffImagePlugin.READ_LIBTIFF, True
            try:
                super()._setup()
            finally:
                TiffImagePlugin.READ_LIBTIFF = before


def _premultiplied_on_white(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image, np.uint16)
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if image.mode == "RGBA":
        # Pillow has divided by alpha, rounding down, which would leave colours one short.
        colours = (colours * alpha + 254) // 255
    on_white = (np.minimum(colours, alpha) + 255 - alpha).astype(np.uint8)
    return Image.fromarray(on_white[..., 0] if image.mode == "La" else on_white)


def read(image: TiffImagePlugin.TiffImageFile, file: IO[bytes]) -> Image.Image:
    tags = image.tag_v2
    # Pillow's own reader of uncompressed files scrambles these.
    is_misread = not image.use_load_libtiff and (
        tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES
        or tags.get(Tag.PhotometricInterpretation) == _YCBCR
        or tags.get(Tag.Orientation) in (5, 6, 7, 8)
    )
    if image.use_load_libtiff or is_misread:
        check_pixel_data(file, tags.offset)
    if is_misread:
        page = image.tell()
        file.seek(0)
        image = _ThroughLibtiff(file)
        image.seek(page)
    if image.mode in ("RGBA", "La") and tags.get(Tag.ExtraSamples, ())[:1] == (_PREMULTIPLIED,):
        return _premultiplied_on_white(image)
    return image
