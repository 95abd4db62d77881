"""Writing a file whole or not at all, and never over one of the user's."""

import os
from pathlib import Path


def check_replaceable(path: Path, sign: str) -> None:
    """For a name that a tool chose. `sign` is text that each of its files of this kind holds."""
    if os.path.lexists(path) and not (path.is_file() and sign.encode() in path.read_bytes()):
        raise FileExistsError(
            f"{path} exists, and this tool did not write it: move it, or choose another --out"
        )


def write_text(path: Path, text: str) -> None:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        unfinished.write_text(text, encoding="utf-8", newline="")
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
