import io
from typing import IO

from PIL import BmpImagePlugin, Image

_BITS_AT, _COLOURS_AT = 28, 46


def read(image: BmpImagePlugin.BmpImageFile, file: IO[bytes]) -> Image.Image:
    """Pillow takes a palette of black and white to mean one bit a pixel, whatever the depth."""
    if image.mode != "1":
        return image
    file.seek(0)
    data = bytearray(file.read())
    is_oldest_header = data[14] == 12
    if is_oldest_header or data[_BITS_AT] == 1:
        return image
    data[_COLOURS_AT] = 3  # no pixel has the third colour
    return BmpImagePlugin.BmpImageFile(io.BytesIO(data))
