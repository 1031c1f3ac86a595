import os
import tempfile
from pathlib import Path

import pytest

from elbowroom.spark.eventlog.discovery import local_directory_of, readability_error

NOBODY = 65534


@pytest.mark.parametrize(
    ("allowed", "folder"),
    [
        ("file:///logs", "/logs"),
        ("/logs/team-{namespace}/spark", "/logs/"),
        ("file:/logs/{namespace}", "/logs/"),
        ("s3a://logs/{namespace}", None),
        ("s3a://{namespace}", None),
        ("hdfs:///logs", None),
    ],
)
def test_only_volumes_are_tried(allowed, folder):
    assert local_directory_of(allowed) == folder


@pytest.fixture
def folder():
    """As a user whom file modes bind."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
    finally:
        os.seteuid(user)


def test_a_volume_is_unreadable_only_if_none_of_its_logs_can_be_read(folder):
    assert readability_error(str(folder)) is None
    (folder / "spark-1").touch(0o200)
    assert readability_error(str(folder)) == f"{folder}: permission to read its logs is denied"
    (folder / "spark-2").touch(0o600)
    assert readability_error(str(folder)) is None
