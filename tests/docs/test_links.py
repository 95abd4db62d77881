"""Each link, and each mention of a page in the sources, leads somewhere."""

import re
import subprocess

import pytest
from blocks import PAGES, tokens_of

from paths import ROOT


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    for token in tokens_of(page):
        if token.type in ("link_open", "image"):
            yield token.attrs.get("href") or token.attrs["src"]
        elif token.type in ("html_block", "html_inline"):
            yield from re.findall(r'(?:src|href)="(.+?)"', token.content)


def resolves(link, page):
    name, _, anchor = link.partition("#")
    path = page.parent / name if name else page
    return path.exists() and (not anchor or anchor in anchors_of(path))


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: page.name)
def test_its_links_resolve(page):
    local = [link for link in links_of(page) if "://" not in link]
    assert [link for link in local if not resolves(link, page)] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {f"docs/{page.name}" for page in others} <= {*links_of(readme)}


def test_the_sources_name_only_pages_that_exist():
    search = ["grep", "-rIoE", r"docs/[a-z-]+\.md(#[a-z-]+)?"]
    places = [path.name for path in ROOT.glob("[!.]*") if path.name not in ("build", "dist")]
    mentions = subprocess.check_output([*search, *places], cwd=ROOT, text=True).splitlines()
    readme = ROOT / "README.md"
    assert [each for each in mentions if not resolves(each.rpartition(":")[2], readme)] == []
