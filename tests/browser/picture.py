"""Remakes the manual's picture of a report: python -m tests.browser.picture"""

import subprocess
import sys
from pathlib import Path

from tests.browser.chromium import chromium
from tests.unit.cli.report.builders import STEERED_DIAGNOSIS, STEERED_LOG

PICTURE = Path(__file__).parents[2] / "docs/images/report.png"
WIDTH = 1060

if __name__ == "__main__":
    command = [sys.executable, "-m", "elbowroom", "report", STEERED_LOG, "--diagnosis", STEERED_DIAGNOSIS, "-o", "-"]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 1400}, device_scale_factor=2)
        page.set_content(subprocess.check_output(command, text=True))
        page.wait_for_selector("canvas")
        timeline = page.locator("#timeline").bounding_box()
        height = timeline["y"] + timeline["height"] + 14
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
