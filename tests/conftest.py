import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def shared():
    """Other people's logs and CRDs, which live beside the checkout and are never copied into it."""
    folder = TESTS.parent.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public data in ../shared/data, which is absent")
    return folder


@pytest.fixture(scope="session")
def logs():
    """Event logs recorded in the lab."""
    return TESTS / "data" / "logs"


@pytest.fixture(scope="session")
def elbowroom():
    """Runs the installed command."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("elbowroom"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a cluster or browser test that is skipped has failed, unless it needs the public data."""
    report = yield
    is_required = item.path.parent.name in ("browser", "cluster", "e2e", "operations")
    is_required &= "shared" not in getattr(item, "fixturenames", ())
    if report.skipped and is_required and os.environ.get("CI", "").lower() == "true":
        report.outcome, report.longrepr = "failed", f"CI=true does not allow this skip: {report.longrepr[-1]}"
    return report
