"""The commit that a record is measured at."""

import subprocess
from collections.abc import Collection
from pathlib import Path

import extattn
from extattn.report.checkout import git

ROOT = Path(__file__).resolve().parents[2]


def clean_commit(outputs: Collection[Path]) -> str:
    """Only the study's own `outputs` may differ from it, so that a study can go on."""
    if not Path(extattn.__file__).resolve().is_relative_to(ROOT / "python"):
        raise ValueError(f"extattn is imported from outside {ROOT}: run bench/study")
    inside = [path.resolve() for path in outputs if path.resolve().is_relative_to(ROOT)]
    excluded = (f":(exclude,literal){path.relative_to(ROOT)}" for path in inside)
    try:
        git(ROOT, "ls-files", "--error-unmatch", "bench/study")
        changed = git(ROOT, "status", "--porcelain", "--untracked-files=all", "--", ".", *excluded)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ValueError(f"{ROOT} is not a git checkout, so no record can be made") from error
    if changed:
        first = changed.splitlines()[0].split(maxsplit=1)[1]
        raise ValueError(f"{first} is not committed, and a record must name a clean commit")
    return git(ROOT, "rev-parse", "--short", "HEAD")
