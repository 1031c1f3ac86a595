"""Other people's logs: old, unfinished, failed and streaming."""

from contextlib import suppress

import pytest

from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.errors import InputError
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.spark.eventlog.reader import read_run


@pytest.mark.filterwarnings("error")
def test_every_log_gets_findings_that_are_short_ranked_and_possible(shared):
    runs = []
    for entry in list_logs(str(shared / "data" / "event-logs")):
        with suppress(InputError):
            runs.append(read_run(entry.location))
    assert len(runs) > 50
    for run in runs:
        findings = diagnose_logs(run, load_detector()).findings
        costs = [one.lost_seconds for one in findings[has_failed(run, PodEvidence()) :]]
        assert costs == sorted(costs, reverse=True), run.id
        assert all(0 < cost <= run.seconds for cost in costs), run.id
        assert all(len(one.message) < 450 and 0 < len(one.advice) < 300 for one in findings), run.id
