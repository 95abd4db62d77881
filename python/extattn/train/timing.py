"""A model's speed and memory in the library's own kernels, from `extattn bench`."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

_IN_A_CHECKOUT = Path(__file__).parents[3] / "build" / "release" / "bin" / "extattn"


def find_program() -> Path | None:
    found = shutil.which(_IN_A_CHECKOUT) or shutil.which("extattn")
    return Path(found) if found else None


def bench(
    program: Path, model: Path, precision: str = "f32", seconds: float = 0.5
) -> dict[str, Any]:
    """The line that `extattn bench` prints as JSON for the model, on one thread."""
    options = ("--model", model, "--precision", precision, "--seconds", seconds, "--threads", 1)
    command = [str(word) for word in (program.absolute(), "bench", *options, "--json")]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise ValueError(f"{' '.join(command)} failed: {result.stderr.strip()}")
    line: dict[str, Any] = json.loads(result.stdout.splitlines()[0])
    return line
