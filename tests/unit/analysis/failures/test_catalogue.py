import pytest

from elbowroom.analysis.failures.catalogue import FailureKind, catalogue, match_error, match_removal_reason
from elbowroom.analysis.failures.driver_log import condensed
from elbowroom.analysis.failures.pods import AttemptOutcome, ContainerExit, PodEvidence
from elbowroom.analysis.failures.root_cause import fatal_incident, root_cause
from elbowroom.spark.run import TaskFailure
from tests.unit.analysis.breakdown.builders import run_of, step
from tests.unit.analysis.failures.builders import CLUSTER, failed_driver, failing

ERRORS = [(kind, text) for kind, entry in catalogue().items() if entry.errors for text in entry.examples]
REMOVALS = [(kind, text) for kind, entry in catalogue().items() if not entry.errors for text in entry.examples]


def crashed_driver(error):
    log = (
        f'Exception in thread "main" java.lang.RuntimeException: it failed\nCaused by: {error}\n\tat a.B.c(B.java:1)\n'
    )
    return failed_driver(log, exit=ContainerExit(1))


def test_every_entry_is_reachable_and_every_pattern_has_an_example():
    assert set(FailureKind) <= catalogue().keys()
    for kind, entry in catalogue().items():
        assert entry.examples or (not (entry.errors or entry.removals) and (entry.statuses or kind in set(FailureKind)))


@pytest.mark.parametrize(("kind", "error"), ERRORS)
def test_an_error_is_recognised_in_the_drivers_log_and_in_a_task(kind, error):
    run = failing(run_of([step(10)] * 2, settings=CLUSTER), TaskFailure("ExceptionFailure", error))
    for incident in (fatal_incident(None, crashed_driver(error)), fatal_incident(run, PodEvidence())):
        assert incident.cause.kind == kind
        assert incident.cause.evidence.rpartition("... ")[2] in error


@pytest.mark.parametrize(("kind", "reason"), REMOVALS)
def test_a_removal_reason_is_recognised(kind, reason):
    assert match_removal_reason(reason).kind == kind


def test_an_unknown_exception_is_quoted_and_nobody_is_blamed():
    finding = root_cause(None, crashed_driver("com.example.LedgerException: the period is closed"))
    assert "LedgerException: the period is closed" in finding.message
    assert (finding.owner, "does not know" in finding.advice) == ("Unknown", True)


def test_the_words_that_explain_an_error_are_quoted_however_long_its_message():
    error = f"java.io.IOException: {'s3a://lake/a-long-path ' * 30}(Service: S3, Status Code: 403)"
    assert match_error(error).evidence == "IOException: ... Service: S3, Status Code: 403)"


PROGRESS = "26/03/04 08:10:12 INFO BlockManager: Removing a block\n" * 20_000


@pytest.mark.parametrize("start", ['Exception in thread "main" ', "26/03/04 08:10:11 ERROR Job: It failed\n"])
def test_the_error_is_kept_however_much_the_driver_logs_after_it(start):
    warnings = "26/03/04 08:10:13 WARN Watcher: A pod is gone\n" * 100
    log = condensed(
        f"{PROGRESS}{start}java.io.IOException: No space left on device\n\tat a.B.c(B.java:1)\n{PROGRESS}{warnings}"
    )
    assert len(log) < 100_000
    assert root_cause(None, failed_driver(log, exit=ContainerExit(1))).reason == "DiskFull"


@pytest.mark.parametrize(
    "survived",
    [
        "26/03/04 08:10:11 ERROR Job: No space left on device\n26/03/04 08:10:13 INFO DAGScheduler: Got job 3\n",
        "26/03/04 08:10:11 ERROR Utils: Uncaught exception in thread main\njava.lang.NoClassDefFoundError: a/B\n",
        "26/03/04 08:10:11 WARN Tasks: Lost task 3.0\njava.lang.NoClassDefFoundError: a/B\n\tat a.B.c(B.java:1)\n",
    ],
)
def test_an_error_that_the_driver_survived_is_not_blamed_and_no_frame_is_quoted(survived):
    log = f"{survived}26/03/04 08:10:14 INFO Job: Done\nLedgerException: closed\n\tat a.B.c(B.java:1)\n"
    finding = root_cause(None, failed_driver(log, exit=ContainerExit(1)))
    assert (finding.reason, "B.java" in finding.message) == ("UnknownFailure", False)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("Cannot reserve additional contiguous bytes (requested 9 bytes) Caused by: OutOfMemoryError", "heap"),
        ("org.apache.kafka.clients.consumer.CommitFailedException: The group has rebalanced", "exception"),
        ("java.lang.NoClassDefFoundError: software/amazon/awssdk/services/glue/Client", "class-missing"),
        ("a.CastException: [CAST_INVALID_INPUT] The value 'Segmentation fault' cannot be cast", "invalid-value"),
        (
            "a.ParseException: [PARSE_SYNTAX_ERROR] Near 'form' == SQL == select * form OutOfMemoryError",
            "invalid-query",
        ),
    ],
)
def test_words_that_only_resemble_an_entry_do_not_match_it(error, kind):
    assert fatal_incident(None, crashed_driver(error)).cause.kind == kind


def test_an_exception_that_a_handler_caught_is_not_the_cause():
    trace = 'Traceback (most recent call last):\n  File "/job.py", line 2, in <module>\n    go()\n{}\n'
    handler = "\nDuring handling of the above exception, another exception occurred:\n\n"
    log = trace.format("ModuleNotFoundError: No module named 'ujson'") + handler + trace.format("KeyError: 'a'")
    assert fatal_incident(None, failed_driver(log, exit=ContainerExit(1))).cause.kind == "exception"


def test_spark_submits_own_shortage_is_not_the_drivers():
    error = 'failed to run spark-submit: Exception in thread "main" java.lang.OutOfMemoryError: Java heap space'
    assert (
        fatal_incident(None, PodEvidence(outcome=AttemptOutcome.FAILED, operator_error=error)).cause.kind == "rejected"
    )


def test_a_driver_that_gave_up_on_refused_pods_failed_of_the_quota():
    refusal = (
        "27/01/01 07:10:57 ERROR ExecutorPodsAllocator: Failed to create executor pod 2. Total failures: 1\n"
        'KubernetesClientException: pods "etl-exec-2" is forbidden: exceeded quota: team, limited: pods=2.\n'
    )
    end = (
        "27/01/01 07:10:58 ERROR ExecutorPodsLifecycleManager: Max number of executor failures (4) reached\n"
        'Exception in thread "main" java.lang.IllegalStateException: Spark context stopped while waiting for backend\n'
    )
    assert fatal_incident(None, failed_driver(refusal * 5 + end, exit=ContainerExit(11))).cause.kind == "quota"
