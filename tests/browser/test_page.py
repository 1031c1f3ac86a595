"""The page as a whole: hostile text, its policy, and other windows, themes and media."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.unit.cli.report.builders import HOSTILE, Page, edited_log, html_of, large_run, with_text_everywhere


@pytest.fixture
def server():
    """Notes the paths that it is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            listening.paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.paths = []
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        yield listening
        listening.shutdown()


def test_hostile_text_stays_text_on_the_page_and_in_details(opened, report, logs, tmp_path):
    html = report(edited_log(logs / "moved.zstd", tmp_path / "log", with_text_everywhere(HOSTILE)))
    tab, data = opened(html), Page(html).data
    assert tab.page.locator("h1").inner_text() == HOSTILE
    assert tab.page.title().startswith(HOSTILE)
    failed, stages = tab.painted("failed"), tab.painted("critical")
    # Redaction masks the words of an error and of a stage's name, but leaves their markup characters.
    expected = {
        (failed.xs[5], failed.ys[9]): data["bars"]["errors"][-1],
        (stages.xs[50], stages.ys[2]): data["stages"]["names"][1],
        (20, failed.ys[9]): HOSTILE,
    }
    for (x, y), text in expected.items():
        assert "</" in text
        assert text in tab.point_at(x, y)
        assert tab.page.locator("img").count() == 0


def test_the_policy_would_stop_markup_that_slipped_through(opened, server):
    url = f"http://127.0.0.1:{server.server_port}"
    slipped = f"<img src={url}/image><link rel=stylesheet href={url}/style><script>document.title = 'ran'</script>"
    html = html_of(large_run(8)).replace("<main>", f"<main>{slipped}")
    guarded = opened(html)
    assert (server.paths, guarded.page.title()) == ([], "etl: Elbowroom report")
    unguarded = opened(html.replace("Content-Security-Policy", "Nothing"))
    assert (sorted(server.paths), unguarded.page.title()) == (["/image", "/style"], "ran")
    for tab in (guarded, unguarded):
        tab.requests.clear()
        tab.errors.clear()


def test_a_narrow_window_needs_no_sideways_scrolling(opened, report, logs, tmp_path):
    tab = opened(report(edited_log(logs / "moved.zstd", tmp_path / "log", with_text_everywhere("W" * 900))))
    wide = tab.painted("cpu").xs[-1]
    tab.page.set_viewport_size({"width": 340, "height": 700})
    assert 200 < tab.painted("cpu").xs[-1] < 340 < wide
    assert not tab.overflows()


def test_the_timeline_follows_a_dark_theme_and_is_printed_light(opened):
    tab = opened(html_of(large_run(80)))
    inks = []
    for media in ({"color_scheme": "light"}, {"color_scheme": "dark"}, {"media": "print"}):
        tab.page.emulate_media(**media)
        assert len(tab.painted("cpu").xs) > 300
        inks.append(tab.canvas.evaluate("canvas => getComputedStyle(canvas).getPropertyValue('--cpu')"))
    assert inks[0] == inks[2] != inks[1]
    assert not tab.page.get_by_role("button", name="Zoom in").is_visible()


def test_no_page_is_lost_in_printing_from_a_wide_window(opened):
    html, counts = html_of(large_run(800, executors=20)), set()
    for width in (1200, 800):
        (tab := opened(html, width)).settle()
        counts.add(len(re.findall(rb"/Type /Page\b", tab.page.pdf(width="800px", height="750px"))))
    assert len(counts) == 1
    assert min(counts) > 2


def test_without_scripts_all_but_the_timeline_is_there(opened, report, logs):
    shown = opened(report(logs / "noisy.zstd"), java_script_enabled=False).page.inner_text("main")
    assert all(text in shown for text in ("CPU contention cost", "needs JavaScript", "Bottleneck", "This run: 2m43s"))


def test_a_run_in_which_no_task_ended_still_shows_its_executors(opened):
    run = large_run(8)
    run.tasks, run.complete = [], False
    tab = opened(html_of(run))
    assert tab.point_at(20, tab.painted("good").ys[0]).startswith("Executor 1 4 cores on 10.0.0.0")
    tab.press("ArrowRight", "+")
    assert tab.shown().startswith("4 executors")
