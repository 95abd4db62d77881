"""Whether a result comes from a clean commit of this history that contains the code measured."""

import re
import subprocess
from pathlib import Path

from extattn.report.checkout import DIRTY, git
from extattn.report.origin import UNKNOWN, Origin

_HASH = re.compile("[0-9a-f]{7,64}")


def _is_checkout(root: Path) -> bool:
    try:
        # An exported copy may lie inside another project's repository.
        return Path(git(root, "rev-parse", "--show-toplevel")) == root.resolve()
    except (OSError, subprocess.CalledProcessError):
        return False


def _is_in_history(root: Path, commit: str) -> bool:
    try:
        found = git(root, "rev-parse", "--verify", f"{commit}^{{commit}}")
        git(root, "merge-base", "--is-ancestor", found, "HEAD")
    except subprocess.CalledProcessError:
        return False
    return found.startswith(commit)  # else it names a branch or a tag, which can move


def objection(origin: Origin, root: Path) -> str | None:
    """Why the checkout at `root` may not publish it, and what to do."""
    commit, built_from = origin.commit, origin.built_from
    if commit.endswith(DIRTY):
        return (
            f"was measured with uncommitted changes or untracked source files ({commit}): "
            "commit them, and measure again"
        )
    if not _HASH.fullmatch(commit):
        return f"names no commit ({commit}): measure again from a clone, with bench/report"
    if not _is_checkout(root):
        return f"is from commit {commit}, which only a git clone can check: publish from one"
    if not _is_in_history(root, commit):
        is_shallow = git(root, "rev-parse", "--is-shallow-repository") == "true"
        advice = "run git fetch --unshallow" if is_shallow else "merge it"
        return f"is from commit {commit}, which is not in this history: {advice}, or measure again"
    if built_from == UNKNOWN:
        return (
            f"does not show that its binaries were built from commit {commit}: "
            "measure again with bench/report or another command in bench/, which build first"
        )
    if built_from != commit:
        return (
            f"names commit {commit}, but its binaries were built from {built_from}: "
            "measure again, and leave the checkout alone until that ends"
        )
    return None
