"""What the training tools share on the command line."""

import argparse
import errno
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from torch import OutOfMemoryError
from tqdm import tqdm

Item = TypeVar("Item")
Number = TypeVar("Number", int, float)


def warn(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
    """Shows a bar if stderr is a terminal."""
    return tqdm(items, what, total, leave=False, disable=None)


def within(kind: type[Number], least: float, below: float = math.inf) -> Callable[[str], Number]:
    """An argparse type for a number in a range."""

    def number(text: str) -> Number:
        if not least <= kind(text) < below:
            upper = "" if below == math.inf else f" and below {below}"
            raise argparse.ArgumentTypeError(f"must be at least {least}{upper}, not {text}")
        return kind(text)

    return number


def check_writable(parser: argparse.ArgumentParser, path: Path) -> None:
    # Renaming would replace a device or a pipe, not write to it.
    other_kind = path.exists() and not path.is_file()
    if other_kind or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        parser.error(f"cannot write a file at {path}")


def _is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    # On a CPU, neither PyTorch nor Python's threads have a class for this failure.
    signs = (
        "DefaultCPUAllocator",
        "bad_alloc",
        "can't start new thread",
        os.strerror(errno.ENOMEM),
    )
    return (
        isinstance(error, MemoryError | OutOfMemoryError)
        or any(sign in str(error) for sign in signs)
        or _is_out_of_memory(error.__cause__)
    )


@contextmanager
def errors_in_one_line(parser: argparse.ArgumentParser) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        if _is_out_of_memory(error):
            parser.exit(1, f"{parser.prog}: out of memory: try a smaller --batch or network\n")
        if isinstance(error, RuntimeError):
            raise
        parser.exit(1, f"{parser.prog}: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, f"{parser.prog}: interrupted; run the same command to go on\n")
