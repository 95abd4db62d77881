"""bench/study, at a toy size."""

from tools import call

from ea_study import command


def test_the_committed_page_is_what_its_data_gives(tmp_path):
    call(command, "--only", "page", "--page", tmp_path / "page.md")
    assert (tmp_path / "page.md").read_text() == command.PAGE.read_text()
