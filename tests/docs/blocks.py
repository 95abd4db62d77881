"""The pages, and their code blocks.

A page's blocks run in order in one folder, and its Python blocks share their variables. An `sh`
block stops at its first failure, and a `c` block runs inside fragment.c.in. A `text` block is what
the block before it prints. An HTML comment on the line above a block changes this:

    <!-- file: NAME -->        it is saved under that name, for a later block to build
    <!-- numbers vary -->      it is output, in which any number may differ
    <!-- not run: REASON -->   one of REASONS, or `see FILE::TEST` for the test that does the same
"""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# bench/study writes that page, and needs a data set.
MANUAL = [page for page in PAGES if page.name != "what-ea-buys.md"]
REASONS = {"hardware", "data set", "network", "benchmark", "notation"}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    comment: str

    def marked(self, key):
        name, _, value = self.comment.partition(": ")
        return value if name == key else None


def tokens_of(page):
    """With the children of each run of text."""
    tokens = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [each for token in tokens for each in (token, *(token.children or ()))]


def blocks_of(page):
    lines = ["", *page.read_text(encoding="utf-8").splitlines()]
    for token in tokens_of(page):
        if token.type in ("fence", "code_block"):
            comment = re.fullmatch("<!-- (.+) -->", lines[token.map[0]].strip())
            place = f"{page.name}:{token.map[0] + 1}"
            yield Block(place, token.info, token.content, comment[1] if comment else "")
