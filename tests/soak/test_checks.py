"""Each of the soak's checks passes on a sound history, and fails when one thing in it is broken."""

from copy import deepcopy

import pytest

from tests.soak import checks
from tests.soak.history import Attempt, History
from tests.soak.schedule import KILLS, FaultKind, Log, Run, draw_schedule


def body(name, spec, status, labels=None):
    metadata = {"name": name, "uid": name, "generation": 1, "labels": labels or {}}
    return {"metadata": metadata, "spec": spec, "status": status, "seen": 11, "deleted": False}


def pod(name, cpu="100m", **labels):
    return body(name, {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}, {"phase": "Running"}, labels)


def sound_history(**run):
    """One completed run, whose starved executor was resized, restored and evicted."""
    history = History(specs={"app": {}})
    history.attempts.append(Attempt("app", "job", "first", "spark-1", Run((), 5, 1, **run), "COMPLETED", 10, True))
    states = ("SUBMITTED", "RUNNING", "RUNNING", "COMPLETED")  # It was annotated while it ran.
    history.applications["app"] = [body("app", {}, {"applicationState": {"state": state}}) for state in states]
    labels = {"spark-role": "executor", "spark-app-selector": "spark-1", "spark-exec-id": "1"}
    history.pods["exec"] = [pod("exec", cpu, **labels) for cpu in ("100m", "500m", "100m", "100m")]
    history.pods["exec"][-1]["metadata"]["deletionTimestamp"] = "now"
    history.pods["hog"] = [pod("hog"), pod("hog")]
    status = {"phase": "Completed", "ended": "then", "moves": [{"executor": "1"}], "resizes": [{}]}
    history.diagnoses["diagnosis"] = [body("diagnosis", {"submission": "first"}, status)]
    history.profiles["job"] = [body("job", {"job": "job"}, {"runCount": 1, "runs": ["spark-1"]})]
    return history


def problems(history):
    return "\n".join([*checks.harm(history), *checks.left_resized(history), *checks.miscounts(history)])


def add_version(versions, part, **changes):
    versions.append(deepcopy(versions[-1]))
    versions[-1][part].update(changes)


BREAKAGES = {
    "was refused": lambda h: h.refusals.append("403"),
    "app was given a finalizer": lambda h: add_version(h.applications["app"], "metadata", finalizers=["a"]),
    "hog was given a finalizer": lambda h: add_version(h.pods["hog"], "metadata", finalizers=["a"]),
    "spec of app was changed": lambda h: add_version(h.applications["app"], "spec", suspend=True),
    "while it was SUBMITTED": lambda h: h.applications["app"].insert(0, h.applications["app"][0]),
    "is no executor": lambda h: h.pods["hog"][-1].update(deleted=True),
    "never slowed": lambda h: setattr(h.attempts[0], "was_starved", False),
    "no move was recorded": lambda h: h.diagnoses["diagnosis"][0]["status"].update(moves=[]),
    "budget was spent": lambda h: h.pods.update(other=h.pods["exec"]),
    "spec of hog was changed": lambda h: add_version(h.pods["hog"], "spec", activeDeadlineSeconds=1),
    "exec was raised": lambda h: h.diagnoses["diagnosis"][0]["status"].update(resizes=[]),
    "hog was lowered": lambda h: h.pods["hog"].append(pod("hog", "50m")),
    "left with a CPU request of 0.5": lambda h: h.pods["exec"].append(h.pods["exec"][1]),
    "has had 0 diagnoses": lambda h: h.diagnoses.clear(),
    "has had 2 diagnoses": lambda h: h.diagnoses.update(other=h.diagnoses["diagnosis"]),
    "belongs to no attempt": lambda h: h.attempts.clear(),
    "no final diagnosis": lambda h: h.diagnoses["diagnosis"][0]["status"].pop("ended"),
    "ended twice": lambda h: add_version(h.diagnoses["diagnosis"], "status", ended="later"),
    "its diagnosis is Stopped": lambda h: h.diagnoses["diagnosis"][0]["status"].update(phase="Stopped"),
    "not in the profile": lambda h: h.profiles.clear(),
    "counts 2 runs": lambda h: add_version(h.profiles["job"], "status", runCount=2),
    "listed a run twice": lambda h: add_version(h.profiles["job"], "status", runs=["spark-1"] * 2),
    "not the job's": lambda h: add_version(h.profiles["job"], "status", runCount=2, runs=["spark-2"]),
}


def test_a_sound_history_passes():
    assert not problems(sound_history())


@pytest.mark.parametrize("expected", BREAKAGES)
def test_a_broken_history_fails(expected):
    BREAKAGES[expected](history := sound_history())
    assert expected in problems(history)


def test_a_fragile_jobs_executor_must_stay():
    assert "cannot survive" in problems(sound_history(is_fragile=True))


@pytest.mark.parametrize(
    ("log", "gap", "is_excused"),
    [(Log.OFF, (9, 12), True), (Log.OFF, (5, 9), False), (Log.OFF, (12, 15), False), (Log.TIMELY, (9, 12), False)],
)
def test_a_run_may_be_missing_only_if_it_ended_unseen_and_without_a_log(log, gap, is_excused):
    history = sound_history(log=log)
    history.profiles.clear()
    history.gaps.append(gap)
    assert bool(problems(history)) != is_excused


@pytest.mark.parametrize("leaking", ["controller", "webhook", "objects"])
def test_growth_fails_but_warming_up_does_not(leaking):
    samples = {name: [50] * 50 + [100] * 50 for name in ("controller", "webhook", "objects")}
    assert not list(checks.growth(samples))
    (problem,) = checks.growth(samples | {leaking: range(350, 450)})
    assert leaking in problem


def test_the_schedule_depends_on_the_seed_alone_and_ends_without_kills():
    schedule = draw_schedule(1, 1800)
    assert schedule == draw_schedule(1, 1800) != draw_schedule(2, 1800)
    assert {fault.kind for fault in schedule.faults["controller"]} == set(FaultKind)
    kills = [fault for faults in schedule.faults.values() for fault in faults if fault.kind in KILLS]
    assert max(fault.start + fault.seconds for fault in kills) <= schedule.steady_from
