"""The page in Chromium, offline."""

import shutil

import pytest
from inputs import AWKWARD_NAMES
from playwright.sync_api import sync_playwright

WIDTHS = {"desktop": 1280, "phone": 360}

# Text that is cut off by its chart's edge, or too small to read.
UNREADABLE = """() => [...document.querySelectorAll('svg text')].filter(text => {
  const box = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
  const {a, b} = text.getScreenCTM();
  const pixels = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
  return text.textContent.trim() && (box.left < chart.left - 2 || box.right > chart.right + 2
    || box.top < chart.top - 2 || box.bottom > chart.bottom + 2 || pixels < 7.5);
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=WIDTHS)
def opened(request, browser):
    size = {"width": WIDTHS[request.param], "height": 800}
    context = browser.new_context(viewport=size, offline=True, is_mobile=request.param == "phone")
    page, requests, complaints = context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def open_page(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_page
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert (len(requests), complaints) == (1, [])
    context.close()


def test_every_section_has_a_readable_chart(opened, of_fixtures):
    page = opened(of_fixtures)
    for section in (
        "layers",
        "roofline",
        "scaling",
        "memory",
        "error",
        "size",
        "unmeasured",
        "tuning",
    ):
        page.click(f"nav a[href='#{section}']")
        assert 0 <= page.locator(f"#{section} h2").bounding_box()["y"] < 800
        assert page.locator(f"#{section} svg").first.bounding_box()["width"] > 300
    assert page.evaluate(UNREADABLE) == []
    for card in page.locator(".blocks article").all():
        assert " · commit " in card.locator(".provenance").inner_text()


def test_it_opens_on_the_choice_of_target_and_precision(opened, of_fixtures):
    page = opened(of_fixtures)
    assert page.locator("section").first.get_attribute("id") == "choose"
    row = page.locator("#choose .choice:not(.heading)").first
    assert row.bounding_box()["y"] < 800
    bars = [bar.bounding_box()["width"] for bar in row.locator(".bar").all()]
    advised = row.locator(".advised")
    assert advised.get_attribute("title") == row.locator(".advice").inner_text()
    assert advised.locator(".bar").bounding_box()["width"] == max(bars) > min(bars)
    assert not page.locator("#choose details.guide .choice").first.is_visible()


def test_a_table_opens(opened, of_fixtures):
    page = opened(of_fixtures)
    cell = page.locator("#layers td", has_text="long-sequence").first
    assert not cell.is_visible()
    page.locator("#layers summary").first.click()
    assert cell.is_visible()


def test_names_stay_text(opened, of_awkward_names):
    page = opened(of_awkward_names)
    assert page.title() == "extattn performance report"
    assert page.locator("script, img, b, i, main a").count() == 0
    assert set(AWKWARD_NAMES) <= set(page.locator("td").all_text_contents())
    advice = page.locator("#choose .workload").all_text_contents()
    for name in AWKWARD_NAMES:
        assert any(text.startswith(name) for text in advice)
    tips = page.locator("svg title").all_text_contents()
    for name in AWKWARD_NAMES:
        assert any(tip.startswith(name) for tip in tips)
