"""What the events of a log mean."""

from collections import Counter

import pytest

from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Executor, Task, TaskFailure
from tests.unit.spark.builders import EPOCH, at, end, event, job_end, read_error, start, task_end


@pytest.fixture
def replay(write):
    return lambda *events: read_run(write("log", events))


@pytest.fixture(scope="module")
def moved(logs):
    return read_run(str(logs / "moved.zstd"))


def test_application(moved):
    assert (moved.id, moved.name, moved.spark_version) == ("spark-4b960b9ad5384e4ea224208190cf1874", "moved", "4.3.0")
    assert (moved.started, moved.ended) == (1798212069.157, 1798212178.690)
    assert (moved.complete, moved.failed, moved.partial_reason) == (True, False, None)
    assert moved.settings["spark.kubernetes.executor.request.cores"] == "300m"


def test_task_is_in_seconds_and_bytes(moved):
    assert moved.tasks[0] == Task(
        id=0,
        stage=0,
        executor="1",
        launched=1798212094.684,
        finished=1798212107.568,
        run_seconds=10.997,
        cpu_seconds=2.360450322,
        deserialize_seconds=1.58,
        deserialize_cpu_seconds=0.665878399,
        gc_seconds=1.07,
        shuffle_write_seconds=0.086234227,
        input_records=2_000_000,
        shuffle_write_bytes=12091,
        shuffle_write_records=1000,
        peak_memory_bytes=262144,
        result_bytes=2375,
        output_lost=True,
    )


def test_resubmitted_tasks_count_once(moved):
    assert len(moved.tasks) == len({task.id for task in moved.tasks}) == 46
    assert all(task.succeeded and task.run_seconds for task in moved.tasks)
    assert Counter(task.executor for task in moved.tasks if task.output_lost) == {"1": 5}


def test_skipped_stages_have_no_record(moved):
    assert [(stage.id, stage.task_count, stage.parents) for stage in moved.stages] == [(0, 40, ()), (2, 1, (1,))]
    first = moved.stages[0]
    assert (first.submitted, first.completed) == (1798212094.260, 1798212177.126)
    assert first.operators == ("ParallelCollectionRDD", "WholeStageCodegen (1)", "MapPartitionsRDD", "Exchange")


def test_executor(moved):
    assert moved.executors[0] == Executor(
        id="1",
        host="10.244.1.5",
        added=1798212081.675,
        removed=1798212121.125,
        removal_reason="Executor decommission: Executor 1 is decommissioned.",
        peak_heap_bytes=267961008,
    )


def test_cpu_time_is_unknown_rather_than_zero_in_old_logs(replay):
    assert replay(start(), task_end(Task_Metrics={"Executor Run Time": 5})).tasks[0].cpu_seconds is None


@pytest.mark.parametrize("name", ["plain", "a]b", 'x]},"Task Metrics":{"Executor Run Time":9}}', "[", "\\"])
def test_accumulables_do_not_confuse_the_metrics(replay, name):
    accumulables = [{"Name": name, "Update": 1}, {"Name": "blocks", "Update": [{"Block ID": "rdd_1"}]}]
    for some in (accumulables, accumulables[:1]):
        run = replay(start(), task_end(accumulables=some, Task_Metrics={"Executor Run Time": 500}))
        assert run.tasks[0].run_seconds == 0.5


TRACE = "a.Wrapper: write failed\n\tat a.B.c(B.java:1)\nCaused by: java.lang.OutOfMemoryError: heap\n\t... 9 more\n"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        (
            {"Reason": "ExceptionFailure", "Class Name": "a.Wrapper", "Full Stack Trace": TRACE},
            TaskFailure(
                "ExceptionFailure",
                "a.Wrapper: write failed Caused by: java.lang.OutOfMemoryError: heap",
                place="B.java:1",
            ),
        ),
        (
            {"Reason": "ExceptionFailure", "Class Name": "a.Oops", "Description": None, "Full Stack Trace": None},
            TaskFailure("ExceptionFailure", "a.Oops"),
        ),
        (
            {"Reason": "FetchFailed", "Block Manager Address": {"Executor ID": "7"}, "Message": "timed out"},
            TaskFailure("FetchFailed", "timed out", "7"),
        ),
        ({"Reason": "FetchFailed", "Block Manager Address": None}, TaskFailure("FetchFailed")),
        (
            {"Reason": "ExecutorLostFailure", "Loss Reason": "OOMKilled"},
            TaskFailure("ExecutorLostFailure", "OOMKilled"),
        ),
        ({"Reason": "SomethingNew"}, TaskFailure("SomethingNew")),
    ],
)
def test_task_failures(replay, reason, expected):
    (task,) = replay(start(), task_end(reason=reason)).tasks
    assert (task.succeeded, task.failure) == (False, expected)


def test_failed_run_says_where_and_when(replay):
    run = replay(start(), job_end(TRACE), end(ExitCode=1))
    assert (run.failure_place, run.failure_time - run.started, run.exit_code) == ("B.java:1", 50, 1)
    recovered = replay(start(), job_end(TRACE), job_end(), end())
    assert (recovered.failure_place, recovered.failure_time, recovered.exit_code) == ("", None, None)


def test_long_error_keeps_its_root_cause(replay):
    failure = replay(start(), job_end("Job aborted: " + "x" * 5000 + "\nCaused by: disk full"), end()).failure
    assert failure.startswith("Job aborted") and failure.endswith("Caused by: disk full") and len(failure) <= 600


def test_pod_that_was_killed_says_why(replay):
    reason = (
        "\nThe executor with id 1 exited with exit code 137(SIGKILL, possible container OOM).\n\n"
        "The API gave the following container statuses:\n\n\t name: executor\n\t termination reason: OOMKilled"
        "\n      "
    )
    (executor,) = replay(
        start(), event("ExecutorRemoved", Timestamp=at(9), Executor_ID="1", Removed_Reason=reason)
    ).executors
    assert "exit code 137" in executor.removal_reason and executor.removal_reason.endswith("reason: OOMKilled")
    assert (executor.cores, executor.added, executor.removed) == (0, None, EPOCH + 9)


@pytest.mark.parametrize(
    ("events", "failure"),
    [
        ([job_end("boom"), end()], "boom"),
        ([job_end("boom"), job_end(), end()], None),
        ([job_end(), end(ExitCode=1)], "The driver exited with code 1"),
        ([job_end(), end(ExitCode=0)], None),
    ],
)
def test_outcome(replay, events, failure):
    run = replay(start(), *events)
    assert (run.failed, run.failure) == (failure is not None, failure)


def test_unfinished_run_ends_at_its_last_known_moment(replay):
    run = replay(
        start(), task_end(finished=5), event("TaskStart", Task_Info={"Launch Time": at(8), "Accumulables": []})
    )
    assert (run.complete, run.seconds, len(run.tasks)) == (False, 8, 1)
    assert "still running" in run.partial_reason


def test_tasks_bring_the_stage_and_executor_whose_events_were_dropped(replay):
    ran = {"Executor Run Time": 2000}
    spans = [(1, 3), (2, 4), (4, 6)]
    run = replay(start(), *(task_end(id, *span, Task_Metrics=ran) for id, span in enumerate(spans)))
    assert [(stage.id, stage.task_count, stage.submitted) for stage in run.stages] == [(0, 3, EPOCH + 1)]
    assert [(executor.id, executor.cores) for executor in run.executors] == [("1", 2)]


def test_stage_attempts_are_separate(replay):
    def completed(attempt, **more):
        cached = {"RDD ID": 4, "Name": "table", "Scope": "not json", "Storage Level": {"Use Memory": True}}
        info = {"Stage ID": 1, "Stage Attempt ID": attempt, "Number of Tasks": 2, "RDD Info": [cached]}
        return event("StageCompleted", Stage_Info=info | more)

    first, second = replay(start(), completed(0, **{"Failure Reason": "fetch"}), completed(1)).stages
    assert (first.failed, first.failure, second.attempt, second.failed) == (True, "fetch", 1, False)
    assert (second.cached_rdds, second.operators) == ((4,), ("table",))


def test_memory_peaks_are_the_highest_sample(replay):
    polled = {"JVMHeapMemory": 50, "ProcessTreeJVMRSSMemory": 200, "ProcessTreePythonRSSMemory": 30}
    (executor,) = replay(
        start(),
        task_end(Task_Executor_Metrics={"JVMHeapMemory": 70}),
        event("StageExecutorMetrics", Executor_ID="1", Executor_Metrics=polled),
        event("StageExecutorMetrics", Executor_ID="driver", Executor_Metrics=polled),
    ).executors
    assert (executor.peak_heap_bytes, executor.peak_resident_bytes) == (70, 230)


def test_unknown_events_and_fields_are_skipped(replay):
    run = replay({"Event": "com.vendor.Hello", "Timestamp": "noon"}, start(Novel=[1]), {"a": 1, "Event": "x"}, end())
    assert (run.complete, run.seconds) == (True, 60)


def test_two_logs_in_one_file_are_refused(write):
    assert "line 3 starts a second application" in read_error(write("log", [start("a"), end(), start("b"), end()]))
