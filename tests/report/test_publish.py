"""What a result records of its commit, and what bench/publish takes, in a small repository."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from inputs import fixture, save

from extattn.report.checkout import git
from extattn.report.origin import Origin
from extattn.report.readers import read_all
from extattn.report.results import Figure, write
from paths import ROOT
from published import docs, headline, provenance
from published.__main__ import main

SIZE = Figure("size", "library", "avx2", "compiled only", [1000])
COPIED = ("checkout", "files", "origin", "results")
MEASURE = """
from pathlib import Path
from extattn.report.results import Figure, write
write(Path("out.json"), [Figure("size", "library", "avx2", "compiled only", [1000])])
"""


def commit(root, *options):
    git(root, "add", "--all")
    git(root, "commit", "--allow-empty", "--message=A change", *options)
    return git(root, "rev-parse", "--short", "HEAD")


@pytest.fixture
def root(tmp_path, monkeypatch):
    """It holds the real writer and launcher, with a build that does nothing."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for name in ("EXTATTN_BUILT_FROM", "EXTATTN_COMMIT"):
        monkeypatch.delenv(name, raising=False)
    root = tmp_path / "repository"
    files = {
        ".gitignore": "__pycache__/\n",
        "README.md": "<!-- results: sizes sizes -->\n<!-- end -->\n",
        "kernel.cpp": "",
        "scripts/setup.sh": "build_target() { :; }\n",
        "python/extattn/__init__.py": "",
    }
    for name in ("bench/launch.sh", *(f"python/extattn/report/{each}.py" for each in COPIED)):
        files[name] = (ROOT / name).read_text()
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "bench/results").mkdir()
    write(root / "bench/results/sizes.json", [replace(SIZE, values=[5])], origin=Origin("old"))
    git(root, "init")
    commit(root)
    monkeypatch.setattr(docs, "ROOT", root)
    monkeypatch.setattr(docs, "RESULTS", root / "bench/results")
    monkeypatch.setattr(headline, "PATH", root / "headline.svg")
    monkeypatch.setattr(headline, "draw", lambda _: "<svg/>")
    return root


def measure(root, script):
    shell = f'source bench/launch.sh; {script}; PYTHONPATH=python "$0" -c "$1"'
    subprocess.run(["bash", "-c", shell, sys.executable, MEASURE], cwd=root, check=True)
    return (root / "out.json").rename(root.parent / "sizes.json")


def refusal(root, *paths):
    def contents():
        return {p: p.read_bytes() for p in root.rglob("*") if p.is_file()}

    before = contents()
    with pytest.raises(SystemExit) as refused:
        main([str(path) for path in paths])
    assert contents() == before
    assert str(refused.value).endswith("bench/publish: nothing was changed")
    return str(refused.value)


def result(path, commit, figure=SIZE):
    write(path, [figure], origin=Origin("one", commit, "2027-01-01", commit))
    return path


def test_a_result_of_an_earlier_clean_commit_is_published(root):
    measured = git(root, "rev-parse", "--short", "HEAD")
    path = measure(root, "touch earlier.json; build_with_packages")
    commit(root)
    main([str(path)])
    assert (root / "bench/results/sizes.json").read_text() == path.read_text()
    page = (root / "README.md").read_text()
    assert "| library | 1 KB |" in page
    assert f"at commit {measured} " in page


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo >>kernel.cpp; build_with_packages", "uncommitted changes"),
        ("echo >>kernel.cpp; git add .; build_with_packages", "uncommitted changes"),
        ("mkdir new; touch new/kernel.h; build_with_packages", "untracked source files"),
        ("touch new.py; build_with_packages; export EXTATTN_COMMIT=0123abc", "untracked source"),
        ("true", "does not show that its binaries were built"),
        ("touch new.h; build_with_packages; rm new.h", "binaries were built from"),
        ("build_with_packages; git rm -q kernel.cpp; git commit -qm Later", "were built from"),
        ("build_with_packages; sleep 0.05; echo >kernel.cpp; : >kernel.cpp", "were built from"),
    ],
)
def test_code_that_no_commit_holds_is_refused(root, script, reason):
    assert reason in refusal(root, measure(root, script))


def test_every_commit_outside_this_history_is_named(root, tmp_path):
    amended = commit(root)
    kept = commit(root, "--amend", "--message=Another")
    git(root, "branch", "abcdef0")
    reasons = {
        amended: "not in this history",
        "0123abc": "not in this history",
        "abcdef0": "not in this history",
        "unknown": "names no commit",
        "v0.3.0": "names no commit",
        "HEAD": "names no commit",
    }
    paths = [result(tmp_path / f"{name}.json", name) for name in reasons]
    lines = refusal(root, result(tmp_path / "sizes.json", kept), *paths).splitlines()
    for path, reason, line in zip(paths, reasons.values(), lines[:-1], strict=True):
        assert line.startswith(f"bench/publish: {path}: ")
        assert reason in line


def test_a_copy_without_the_history_cannot_publish(root, tmp_path):
    first = commit(root)
    origin = Origin("one", first, built_from=first)
    commit(root)
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "shallow")
    assert "git fetch --unshallow" in provenance.objection(origin, tmp_path / "shallow")
    exported = shutil.copytree(root / "bench", root / "exported")
    assert "only a git clone" in provenance.objection(origin, exported)


def test_a_result_that_would_empty_a_table_is_refused(root, tmp_path):
    path = result(tmp_path / "sizes.json", commit(root), replace(SIZE, metric="memory"))
    assert "table sizes would be empty" in refusal(root, path)


def test_two_results_of_one_name_are_refused(root, tmp_path):
    head = commit(root)
    paths = [result(folder / "sizes.json", head) for folder in (root, tmp_path)]
    assert "the name of another input" in refusal(root, *paths)


@pytest.mark.parametrize("name", ["google-benchmark-1.7", "peers-v1"])
def test_the_other_formats_carry_the_build(tmp_path, name):
    data = fixture(name)
    data.get("context", data)["built_from"] = "0123abc"
    (run,) = read_all([save(tmp_path / "a.json", data)])
    assert run.origin.built_from == "0123abc"
