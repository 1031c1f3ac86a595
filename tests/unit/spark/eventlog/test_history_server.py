import pytest

from elbowroom.spark.eventlog.access import parse_location
from elbowroom.spark.eventlog.history_server import route_of


@pytest.mark.parametrize(
    ("path", "download"),
    [
        ("history/app", "api/v1/applications/app/logs"),
        ("history/app/jobs/", "api/v1/applications/app/logs"),
        ("history/app/2/stages/", "api/v1/applications/app/2/logs"),
        ("history/app/stages/stage/?id=3&attempt=0#tasks", "api/v1/applications/app/logs"),
        ("history/history/app", "history/api/v1/applications/app/logs"),
        ("spark/api/v1/applications/app/1/logs", "spark/api/v1/applications/app/1/logs"),
    ],
)
def test_history_server_addresses(path, download):
    assert route_of(parse_location(f"http://shs:18080/{path}")).url("logs") == f"http://shs:18080/{download}"
