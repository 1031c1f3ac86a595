from msgspec.structs import replace

from elbowroom.analysis.interference.findings import finding_key, interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.controller import diagnosis_status
from elbowroom.controller.events import MAX_REPORTED_ONSETS, events_for
from elbowroom.controller.finding_tracker import CLEARING_POLLS, FindingTracker
from tests.builders import START, node_evidence, run, tasks, threshold_detector

RUN = run(tasks([0.9] * 20 + [0.3] * 20))
MEASURED = find_slowdowns(RUN, threshold_detector(), {"1": node_evidence(0.3, {"spark/hog": 0.7})}, {})
SLOW = [replace(MEASURED[0], is_measured=False)]
RECOVERED = [replace(SLOW[0], is_open=False)]
REFUTED = []


def track(*polls, evidence_since=START):
    """Returns the last status, and the reasons of the Events that were posted."""
    tracker, status, events = FindingTracker(poll_seconds=1), DiagnosisStatus(), {}
    for now, slowdowns in enumerate(polls):
        ongoing = {finding_key(one) for one in slowdowns if one.is_open}
        status = diagnosis_status.with_live_findings(
            status, interference_findings(RUN, slowdowns).findings, final=False, ongoing=ongoing
        )
        status = tracker.update(status, slowdowns, ongoing, evidence_since, now)
        events |= {event.key: event.reason for event in events_for(status)}
    return status, list(events.values())


def test_each_change_is_one_event():
    interval = [SLOW] * 5 + [RECOVERED] * 2 * CLEARING_POLLS
    assert track(*interval, *interval)[1] == ["CPUContention", "FindingCleared"] * 2


def test_a_finding_that_flickers_stays_open():
    status, events = track(*[SLOW, RECOVERED, REFUTED] * 10)
    assert (status.findings[0].state, events) == ("Ongoing", ["CPUContention"])


def test_a_neighbour_that_comes_and_goes_all_day_makes_few_events():
    status, events = track(*[SLOW, *[RECOVERED] * CLEARING_POLLS] * 50)
    assert (status.findings[0].onsets, len(events)) == (50, 2 * MAX_REPORTED_ONSETS)


def test_a_finding_that_later_evidence_refutes_is_withdrawn():
    status, events = track(SLOW, *[REFUTED] * CLEARING_POLLS)
    assert events == ["CPUContention", "FindingWithdrawn"]
    assert (status.current_findings, status.summary.cause) == ([], None)


def test_a_measured_finding_whose_tasks_get_another_reason_is_not_counted_twice():
    status, _ = track([replace(MEASURED[0], reason="SlowNode")], *[MEASURED] * CLEARING_POLLS)
    assert [finding.reason for finding in status.current_findings] == ["CPUContention"]


def test_a_withdrawn_finding_can_return():
    status, events = track(SLOW, *[REFUTED] * CLEARING_POLLS, SLOW)
    assert (status.summary.cause, events) == ("CPUContention", ["CPUContention", "FindingWithdrawn", "CPUContention"])


def test_a_finding_whose_evidence_has_aged_out_stands():
    status, events = track(SLOW, *[REFUTED] * CLEARING_POLLS, evidence_since=START + 1000)
    assert (status.summary.cause, events) == ("CPUContention", ["CPUContention", "FindingCleared"])


def test_a_finding_that_node_statistics_confirmed_is_never_withdrawn():
    assert track(MEASURED, *[REFUTED] * CLEARING_POLLS)[1] == ["CPUContention", "FindingCleared"]
