"""Which files in a folder count, by the rules of pipelines/image/find_images.cpp."""

import re
from collections.abc import Iterator
from pathlib import Path

from .console import warn

# Several of these hold thumbnails or deleted photos.
_HOUSEKEEPING = {
    *("__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *("system volume information", "@eadir", "#recycle", "#snapshot", "@recycle"),
    *("@recently-snapshot", "@__thumb", "lost+found", "__pycache__"),
}
_SHEET_NAME = re.compile(r"\.block[0-9].*\.png\Z", re.DOTALL)
# 8-bit RGB, and only an sRGB chunk before the pixels.
_SHEET_HEADER = re.compile(rb".{24}\x08\x02\0\0\0.{8}sRGB.{9}IDAT", re.DOTALL)


def _is_housekeeping(name: str) -> bool:
    return (
        name.startswith(".") or name.endswith(":Zone.Identifier") or name.lower() in _HOUSEKEEPING
    )


def is_sheet(path: Path) -> bool:
    """Whether the command's --maps drew the file."""
    if not (_SHEET_NAME.search(path.name) and path.is_file()):
        return False
    try:
        with path.open("rb") as file:
            return _SHEET_HEADER.match(file.read(54)) is not None
    except OSError:
        return False


def visible(folder: Path) -> list[Path]:
    """In order, less hidden names and those that a system or a tool keeps for itself."""
    return sorted(path for path in folder.iterdir() if not _is_housekeeping(path.name))


def files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """To any depth. Each folder is read once, however many links lead to it."""
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    try:
        for path in visible(folder):
            if path.is_dir():
                yield from files_under(path, visited)
            else:
                yield path
    except OSError as error:
        warn(f"skipped {folder}: {error.strerror}")
