"""A report replaces an earlier report, and a page that --out names, but nothing else."""

import pytest
from inputs import FIXTURES

SMALLEST = min(FIXTURES.glob("*.json"), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize(
    ("out", "users"), [("notes.html", "notes.md"), (".", "report.csv"), (".", "report.html")]
)
def test_a_users_file_is_not_written_over(report, tmp_path, out, users):
    (tmp_path / users).write_text("mine")
    status, _, message = report(SMALLEST, "--out", tmp_path / out)
    assert (status, f"{tmp_path / users} exists" in message) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {users: "mine"}


def test_what_was_asked_for_is_replaced(report, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out in (tmp_path / "report.html", tmp_path):
        assert report(SMALLEST, "--out", out)[0] == 0
