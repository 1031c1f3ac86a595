import json
from pathlib import Path

import pytest
import zstandard

from elbowroom.spark.eventlog.reader import read_run


@pytest.fixture(scope="session")
def text(logs):
    """The lab's clean run, unpacked: 41 tasks in 2 stages."""
    with zstandard.open(logs / "clean.zstd") as file:
        return file.read()


@pytest.fixture(scope="session")
def clean(logs):
    return read_run(str(logs / "clean.zstd"))


@pytest.fixture
def write(tmp_path):
    """Writes bytes or events to a file under the test's folder, and gives its location."""

    def write(name, content=b""):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        is_events = not isinstance(content, bytes)
        lines = (json.dumps(event, separators=(",", ":")).encode() + b"\n" for event in content if is_events)
        path.write_bytes(b"".join(lines) if is_events else content)
        return str(path)

    return write
