"""The commit that a checkout holds. As a script it prints that, with only the standard library."""

import subprocess
from pathlib import Path

DIRTY = "-dirty"

# What the benchmarks and the report write. Any other untracked file may be code.
_OUTPUTS = (".json", ".html", ".md", ".csv", ".log", ".part")
_HERE = Path(__file__).parent


def git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    output = subprocess.check_output(command, stderr=subprocess.DEVNULL)
    return output.decode(errors="surrogateescape").strip()


def root() -> Path | None:
    """That of extattn's repository, if this package runs from it."""
    try:
        # An installed package may lie inside a repository that is not extattn's.
        git(_HERE, "ls-files", "--error-unmatch", Path(__file__).name)
        return Path(git(_HERE, "rev-parse", "--show-toplevel"))
    except (OSError, subprocess.CalledProcessError):
        return None


def _files(folder: Path, *options: str) -> list[Path]:
    return [folder / name for name in git(folder, "ls-files", "-z", *options).split("\0") if name]


def commit(folder: Path) -> str:
    untracked = _files(folder, "--others", "--exclude-standard")
    has_new_code = any(path.suffix not in _OUTPUTS for path in untracked)
    is_dirty = has_new_code or git(folder, "status", "--porcelain", "--untracked-files=no")
    return git(folder, "rev-parse", "--short", "HEAD") + (DIRTY if is_dirty else "")


def is_written_since(folder: Path, seconds: float) -> bool:
    """An edit that was undone leaves the checkout clean, but may have been built meanwhile."""
    return any(path.exists() and path.stat().st_mtime > seconds for path in _files(folder))


if __name__ == "__main__":
    print(commit(found) if (found := root()) else "")
