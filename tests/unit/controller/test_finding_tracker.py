from msgspec.structs import replace

from elbowroom.analysis.interference.findings import finding_key, interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.controller import diagnosis_status
from elbowroom.controller.events import MAX_REPORTED_ONSETS, events_for
from elbowroom.controller.finding_tracker import CLEARING_POLLS, FindingTracker
from elbowroom.controller.polling import GRACE_POLLS, MAX_PAUSE_POLLS, DriverThrottle
from tests.builders import START, node_evidence, run, tasks, threshold_detector

RUN = run(tasks([0.9] * 20 + [0.3] * 20))
MEASURED = find_slowdowns(RUN, threshold_detector(), {"1": node_evidence(0.3, {"spark/hog": 0.7})}, {})
SLOW = [replace(MEASURED[0], is_measured=False)]
RECOVERED = [replace(SLOW[0], is_open=False)]
REFUTED = []


def follow(*polls, evidence_since=START):
    """Gives the last status, and the reasons of the Events that were posted."""
    course, status, events = FindingTracker(poll_seconds=1), DiagnosisStatus(), {}
    for now, slowed in enumerate(polls):
        going_on = {finding_key(one) for one in slowed if one.is_open}
        status = diagnosis_status.with_live_findings(
            status, interference_findings(RUN, slowed).findings, final=False, going_on=going_on
        )
        status = course.follow(status, slowed, going_on, evidence_since, now)
        events |= {notice.key: notice.reason for notice in events_for(status)}
    return status, list(events.values())


def test_each_change_is_one_event():
    spell = [SLOW] * 5 + [RECOVERED] * 2 * CLEARING_POLLS
    assert follow(*spell, *spell)[1] == ["CPUContention", "FindingCleared"] * 2


def test_a_finding_that_flickers_stays_open():
    status, events = follow(*[SLOW, RECOVERED, REFUTED] * 10)
    assert (status.findings[0].state, events) == ("Ongoing", ["CPUContention"])


def test_a_neighbour_that_comes_and_goes_all_day_makes_few_events():
    status, events = follow(*[SLOW, *[RECOVERED] * CLEARING_POLLS] * 50)
    assert (status.findings[0].onsets, len(events)) == (50, 2 * MAX_REPORTED_ONSETS)


def test_a_finding_that_later_evidence_refutes_is_withdrawn():
    status, events = follow(SLOW, *[REFUTED] * CLEARING_POLLS)
    assert events == ["CPUContention", "FindingWithdrawn"]
    assert (status.current_findings, status.summary.cause) == ([], None)


def test_a_withdrawn_finding_can_return():
    status, events = follow(SLOW, *[REFUTED] * CLEARING_POLLS, SLOW)
    assert (status.summary.cause, events) == ("CPUContention", ["CPUContention", "FindingWithdrawn", "CPUContention"])


def test_a_finding_whose_evidence_has_aged_out_stands():
    status, events = follow(SLOW, *[REFUTED] * CLEARING_POLLS, evidence_since=START + 1000)
    assert (status.summary.cause, events) == ("CPUContention", ["CPUContention", "FindingCleared"])


def test_a_finding_that_node_statistics_bore_out_is_never_withdrawn():
    assert follow(MEASURED, *[REFUTED] * CLEARING_POLLS)[1] == ["CPUContention", "FindingCleared"]


def test_a_broken_driver_is_called_ever_less_often_up_to_a_limit_and_at_once_when_it_recovers():
    pacing, calls = DriverThrottle(poll_seconds=1), []
    for now in range(100, 200):
        if now >= pacing.next_call:
            pacing.note(now, now, failed=True)
            calls.append(now - 100)
            assert pacing.is_failing == (now - 100 >= GRACE_POLLS)
    assert calls[:GRACE_POLLS] == list(range(GRACE_POLLS))
    assert calls[-1] - calls[-2] == MAX_PAUSE_POLLS
    pacing.note(200, 200, failed=False)
    assert (pacing.next_call, pacing.is_failing) == (200, False)


def test_a_driver_is_slow_only_from_its_second_slow_answer():
    pacing = DriverThrottle(poll_seconds=5)
    pacing.note(0, 6, failed=False)
    assert (pacing.is_slow, pacing.next_call) == (False, 6)
    pacing.note(10, 15, failed=False)
    assert (pacing.is_slow, pacing.next_call) == (True, 35)
