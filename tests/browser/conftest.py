import pytest

from tests.browser.chromium import chromium, find_chromium
from tests.browser.tab import Tab


@pytest.fixture(scope="package")  # Not the whole session, because Playwright occupies this thread's event loop.
def browser():
    if not find_chromium():
        pytest.skip("needs Chromium: install Debian's package chromium, or name a browser in ELBOWROOM_CHROMIUM")
    with chromium() as started:
        yield started


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page from a file. Afterwards, it must have made no request and logged no error."""
    tabs = []

    def open_page(html, width=1200, **options):
        (path := tmp_path / f"{len(tabs)}.html").write_text(html)
        tabs.append(Tab(browser.new_page(viewport={"width": width, "height": 1400}, **options), path))
        return tabs[-1]

    yield open_page
    for tab in tabs:
        tab.page.close()
        assert (tab.requests, tab.errors) == ([], [])


@pytest.fixture(scope="package")
def report(elbowroom):
    made = {}

    def html_of(*arguments):
        if arguments not in made:
            made[arguments] = elbowroom("report", *arguments, "-o", "-")
        assert made[arguments].stderr == ""
        return made[arguments].stdout

    return html_of
