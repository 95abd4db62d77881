"""Hears libtiff's complaints about a file's pixel data, which Pillow drops or prints."""

import ctypes
import functools
import io
import re
from ctypes import CFUNCTYPE, c_char_p, c_int, c_ssize_t, c_uint32, c_uint64, c_void_p
from typing import IO, Any

import numpy as np
from PIL import _imaging

# The warnings that mean lost pixels. pipelines/image/tiff.cpp has the same.
_LOSS = re.compile("[Pp]remature|bad Huffman|instead of RST|Line length|Discarding|strip/tile size")
_MAX_PIECE_BYTES = 2**31

_Handler = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_char_p, c_void_p)
_Transfer = CFUNCTYPE(c_ssize_t, c_void_p, c_void_p, c_ssize_t)
_Seek = CFUNCTYPE(c_uint64, c_void_p, ctypes.c_int64, c_int)
_Close = CFUNCTYPE(c_int, c_void_p)
_Size = CFUNCTYPE(c_uint64, c_void_p)
_FILE_ACCESS = (_Transfer, _Transfer, _Seek, _Close, _Size, c_void_p, c_void_p)
_READ_PIECE = (c_ssize_t, c_void_p, c_uint32, c_void_p, c_ssize_t)
# Each function's result, then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "TIFFOpenOptionsAlloc": (c_void_p,),
    "TIFFOpenOptionsFree": (None, c_void_p),
    "TIFFOpenOptionsSetErrorHandlerExtR": (None, c_void_p, _Handler, c_void_p),
    "TIFFOpenOptionsSetWarningHandlerExtR": (None, c_void_p, _Handler, c_void_p),
    "TIFFClientOpenExt": (c_void_p, c_char_p, c_char_p, c_void_p, *_FILE_ACCESS, c_void_p),
    "TIFFClose": (None, c_void_p),
    "TIFFSetSubDirectory": (c_int, c_void_p, c_uint64),
    "TIFFIsTiled": (c_int, c_void_p),
    "TIFFNumberOfStrips": (c_uint32, c_void_p),
    "TIFFNumberOfTiles": (c_uint32, c_void_p),
    "TIFFStripSize": (c_ssize_t, c_void_p),
    "TIFFTileSize": (c_ssize_t, c_void_p),
    "TIFFReadEncodedStrip": _READ_PIECE,
    "TIFFReadEncodedTile": _READ_PIECE,
    "vsnprintf": (c_int, c_char_p, ctypes.c_size_t, c_char_p, c_void_p),
}


@functools.cache
def _library() -> ctypes.CDLL:
    """Symbols are also sought in what a library links, so this finds Pillow's own libtiff."""
    library = ctypes.CDLL(_imaging.__file__)
    if not hasattr(library, "TIFFClientOpenExt"):
        raise ImportError("reading this TIFF needs a Pillow that links libtiff 4.5 or later")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _file_access(file: IO[bytes]) -> tuple[Any, ...]:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)

    def read(_: int, into: int, count: int) -> int:
        data = file.read(min(count, size))
        ctypes.memmove(into, data, len(data))
        return len(data)

    def seek(_: int, offset: int, whence: int) -> int:
        return file.seek(offset if 0 <= offset <= size else size, whence)

    write, close = _Transfer(lambda *_: -1), _Close(lambda _: 0)
    return _Transfer(read), write, _Seek(seek), close, _Size(lambda _: size), None, None


def _decode_pieces(tiff: int, faults: list[str]) -> None:
    library = _library()
    piece = "Tile" if library.TIFFIsTiled(tiff) else "Strip"
    size = getattr(library, f"TIFF{piece}Size")(tiff)
    if size > _MAX_PIECE_BYTES:
        raise OSError("a strip or tile is past the limit of 2 GiB")
    buffer, decode = np.empty(size, np.uint8), getattr(library, f"TIFFReadEncoded{piece}")
    faults.clear()  # those so far were about tags
    for index in range(getattr(library, f"TIFFNumberOf{piece}s")(tiff)):
        if decode(tiff, index, buffer.ctypes.data, size) < 0 or faults:
            raise OSError(faults[0] if faults else "a strip or tile cannot be decoded")


def check_pixel_data(file: IO[bytes], directory: int) -> None:
    """Decodes the page whose tags are at the offset `directory`, and raises if pixels are lost."""
    library = _library()
    faults: list[str] = []

    def hear(is_error: bool, *report: Any) -> int:
        text = ctypes.create_string_buffer(256)
        library.vsnprintf(text, len(text), *report[-2:])
        message = text.value.decode(errors="replace")
        if is_error or _LOSS.search(message):
            faults.append(message)
        return 1  # heard, so not to be printed

    on_error, on_warning = (_Handler(functools.partial(hear, kind)) for kind in (True, False))
    options, access = library.TIFFOpenOptionsAlloc(), _file_access(file)
    library.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, None)
    library.TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, None)
    tiff = library.TIFFClientOpenExt(b"TIFF", b"rm", None, *access, options)
    library.TIFFOpenOptionsFree(options)
    try:
        if not tiff or not library.TIFFSetSubDirectory(tiff, directory):
            raise OSError(faults[0] if faults else "its tags cannot be read")
        _decode_pieces(tiff, faults)
    finally:
        if tiff:
            library.TIFFClose(tiff)
