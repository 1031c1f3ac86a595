"""Times large reports, for docs/benchmarks.md: python -m tests.browser.measure [LOG...]"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.cli.report.model import build_report
from elbowroom.cli.report.page import render_page
from elbowroom.spark.eventlog.reader import read_run
from tests.browser.chromium import chromium
from tests.browser.tab import Tab
from tests.unit.cli.report.builders import large_run

SHAPES = [(1_000, 4, 10), (100_000, 1_000, 10), (100_000, 2, 10_000), (500_000, 100, 100)]


def timed(action, *arguments):
    began = time.perf_counter()
    return action(*arguments), time.perf_counter() - began


def measure(browser, run, path):
    report, diagnosing = timed(build_report, run, load_detector())
    html, rendering = timed(render_page, report)
    path.write_text(html)
    tab, loading = timed(Tab, browser.new_page(), path)
    opening = loading + timed(tab.settle)[1]
    redrawing = median(timed(lambda key=key: (tab.press(key), tab.settle()))[1] for key in "+-+-+-")
    elements = tab.page.locator("*").count()
    tab.page.close()
    size = f"{len(run.tasks):,} tasks, {len(run.executors):,} executors, {len(run.stages):,} stages"
    times = f"diagnosis {diagnosing:.1f}s, page {rendering:.1f}s, opening {opening:.1f}s, zoom {redrawing:.2f}s"
    print(f"{size}: {len(html) / 1e6:.2f} MB, {elements} elements, {times}", flush=True)


if __name__ == "__main__":
    runs = map(read_run, sys.argv[1:]) if sys.argv[1:] else (large_run(*shape) for shape in SHAPES)
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for run in runs:
            measure(browser, run, Path(folder, "report.html"))
