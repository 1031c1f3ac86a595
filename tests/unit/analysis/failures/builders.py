"""Recorded and made-up failures."""

import json

import zstandard

from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence, PodLifecycle
from elbowroom.analysis.failures.recovered import recovered_failures
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.tasks import task_table_if_any
from elbowroom.api.applications import kubeflow
from elbowroom.api.core import Node
from elbowroom.controller.pod_tracker import PodTracker, decode_observation
from elbowroom.kube.clock import Clock
from elbowroom.kube.informer import decoder_for
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Executor, TaskFailure
from tests.builders import START
from tests.unit.analysis.breakdown.builders import run_of, step
from tests.unit.analysis.failures.record import RECORDINGS

OUTCOMES = {"COMPLETED": AttemptOutcome.COMPLETED, "FAILED": AttemptOutcome.FAILED}
CLUSTER = {"spark.master": "k8s://https://cluster"}


def recovered(run, pods):
    return recovered_failures(run, pods, task_table_if_any(run), root_cause(run, pods))


def recording(name):
    return json.loads(zstandard.decompress((RECORDINGS / f"{name}.json.zst").read_bytes()))


def pod_evidence(recorded):
    """As the controller gathers it."""
    application, tracker = kubeflow.read_application(recorded["application"]), PodTracker(Clock())
    attempt = application.namespace, application.submission
    tracker.subscribe(attempt, lambda _: None)
    for change in recorded["changes"]:
        body, is_gone = json.dumps(change["object"]).encode(), change["type"] == "DELETED"
        if change["object"]["kind"] == "Node":
            tracker.on_node(decoder_for(Node)(body), is_gone)
        else:
            tracker.on_pod(decode_observation(body), is_gone)
    driver, executors = tracker.pods_of(attempt)
    return PodEvidence(
        outcome=OUTCOMES.get(recorded["application"]["status"]["applicationState"]["state"]),
        until=recorded["until"],
        driver=driver,
        executors=executors,
        driver_log=recorded["driverLog"],
        operator_error=application.failure,
        application_kind=application.kind,
        settings=application.diagnostic_settings,
    )


def lab_run(name):
    return read_run(str(RECORDINGS / f"{name}.zstd"))


def planted(name):
    return read_run(str(RECORDINGS.parent / "planted" / f"{name}.zstd"))


def pod(executor=None, **fields):
    times = {"created": START, "scheduled": START, "started": START + 1}
    return PodLifecycle(name="etl-pod", executor=executor, node="node-7", **times | fields)


def failed_driver(log="", **fields):
    return PodEvidence(
        outcome=AttemptOutcome.FAILED, until=START + 70, driver=pod(left=START + 60, **fields), driver_log=log
    )


def losing_an_executor(reason, settings=None):
    """Eight tasks of ten seconds. The fifth is lost at its very end, and a replacement comes five seconds later."""
    run = run_of([step(10)] * 9, settings=CLUSTER | (settings or {}))
    run.executors[0].removed, run.executors[0].removal_reason = START + 50, reason
    run.executors.append(Executor(id="2", added=START + 55))
    run.tasks[4].succeeded, run.tasks[4].failure = False, TaskFailure("ExecutorLostFailure", reason)
    for task in run.tasks[5:]:
        task.executor, task.launched, task.finished = "2", task.launched + 5, task.finished + 5
    run.ended = run.stages[0].completed = run.tasks[-1].finished
    return run


def failing(run, failure):
    """Its last task ends the job."""
    run.tasks[-1].succeeded, run.tasks[-1].failure = False, failure
    run.failed = run.stages[-1].failed = True
    run.failure, run.failure_time = f"Job aborted due to stage failure: {failure.message}", run.ended
    return run
