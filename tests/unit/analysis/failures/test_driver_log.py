import pytest
from msgspec.structs import replace

from elbowroom.analysis.failures.pods import ContainerExit, StatusReason
from elbowroom.analysis.failures.root_cause import root_cause
from tests.builders import START
from tests.unit.analysis.failures.builders import failed_driver, pod, pod_evidence, recording

WRAPS = "\nThe above exception was the direct cause of the following exception:\n\n"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
MAIN = 'Exception in thread "main" org.apache.spark.SparkException: '


def trace(line, error):
    return f'Traceback (most recent call last):\n  File "/opt/job.py", line {line}, in main\n    load()\n{error}\n'


KEY, STEP = trace(10, "KeyError: 'day'"), trace(30, "RuntimeError: the step failed")


def reported(log, **fields):
    cause = root_cause(None, replace(failed_driver(log, exit=ContainerExit(1)), **fields))
    return f"{cause.reason}: {cause.message} {cause.advice}"


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (KEY + WRAPS + STEP, "at job.py:10 in main: KeyError: '***'. The run"),
        (KEY + HANDLING + STEP, "at job.py:30 in main: RuntimeError: the step failed. The run"),
        (KEY + "Exception ignored in: <function __del__>\n" + STEP, "at job.py:10 in main: KeyError: '***'"),
        (KEY + "26/01/02 03:04:05 INFO DAGScheduler: Got job 7\n", "UnknownFailure"),
        ("/python" * 140_000 + "\n" + KEY, "KeyError: '***'"),
        (trace(10, "Py4JJavaError: x\n: java.lang.OutOfMemoryError: Java heap space") + WRAPS + STEP, "OutOfMemory"),
        (
            MAIN + 'User "system:serviceaccount:a:default" cannot get resource "pods"',
            "spark.kubernetes.authenticate.driver.serviceAccountName",
        ),
        (MAIN + "Could not execute broadcast in 300 secs.", "spark.sql.broadcastTimeout"),
        (MAIN + "Kryo serialization failed: Buffer overflow.", "spark.kryoserializer.buffer.max"),
        ('Message: pods "e-1" is forbidden: exceeded quota: team, requested: pods=1. Received status', "ResourceQuota"),
    ],
    ids=range(10),
)
def test_the_exception_that_matters_is_reported(log, expected):
    assert expected in reported(log)


@pytest.mark.parametrize("scene", ["executor-oom-kill", "executor-heap"])
def test_a_jobs_own_wrapper_does_not_hide_an_executors_memory(scene):
    pods = pod_evidence(recording(scene))
    assert root_cause(None, replace(pods, driver_log=pods.driver_log + WRAPS + STEP)).reason == "OutOfMemory"


def test_executors_that_were_briefly_pending_are_not_why_the_driver_exited():
    pending = pod("1", created=START + 55, scheduled=None, started=None, unschedulable=StatusReason("Unschedulable"))
    assert "no input" in reported("26/01/02 03:09:05 ERROR Orders: no input\n", executors=(pending,))
