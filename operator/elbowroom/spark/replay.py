"""Plays a log's events, in order, into a run."""

from itertools import accumulate

from elbowroom.api.conf.secrets import holding_secrets, without_redacted
from elbowroom.errors import InputError
from elbowroom.spark import events
from elbowroom.spark.convert import LOSS_LENGTH, gist, properties_of, purpose_of, stage_of, task_of
from elbowroom.spark.places import place_of
from elbowroom.spark.query_replay import QueryReplay
from elbowroom.spark.records import Executor, Run, Stage, Task
from elbowroom.spark.redact import redact
from elbowroom.spark.sql_events import SqlEvent


class Replay:
    def __init__(self) -> None:
        self.start: events.ApplicationStart | None = None
        self._end: events.ApplicationEnd | None = None
        self._version: str | None = None
        self._settings: dict[str, str] = {}
        self._command = ""
        self._other_settings: dict[str, str] = {}
        self._tasks: dict[int, Task] = {}
        self._stages: dict[tuple[int, int], Stage] = {}
        self._executors: dict[str, Executor] = {}
        self._queries = QueryReplay()
        self._job_failure: str | None = None
        self._job_failure_place = ""
        self._last_job_end = 0
        self._latest = 0
        self._surcharge = 0

    @property
    def records(self) -> int:
        return len(self._tasks) + len(self._stages) + len(self._executors) + self._surcharge

    def play(self, event: events.Event) -> None:
        if type(event) is events.TaskEnd:
            self._end_task(event)
        elif type(event) is events.TaskStart:
            self._latest = max(self._latest, event.task_info.launch_time)
        elif isinstance(event, SqlEvent):
            self._queries.play(event)
        else:
            self._play_work(event)
            self._play_application(event)

    def run(self) -> Run:
        if self.start is None:
            raise InputError("has no SparkListenerApplicationStart event, so its beginning is missing")
        tasks = list(self._tasks.values())
        self._complete_stages(tasks)
        self._complete_executors(tasks)
        started = self.start.timestamp / 1e3
        exit_code = self._end.exit_code if self._end else None
        failure = self._job_failure or (f"The driver exited with code {exit_code}" if exit_code else None)
        run = Run(
            id=self.start.app_id or self._settings.get("spark.app.id") or f"started-{self.start.timestamp}",
            name=self.start.app_name,
            started=started,
            ended=max(started, self._end.timestamp / 1e3 if self._end else self._last_moment(tasks)),
            complete=self._end is not None,
            failed=failure is not None,
            spark_version=self._version,
            settings=self._settings,
            stages=list(self._stages.values()),
            executors=list(self._executors.values()),
            tasks=tasks,
            attempt=None if self.start.app_attempt_id is None else str(self.start.app_attempt_id),
            failure=failure,
            partial_reason=None if self._end else "the application is still running, or its driver died",
            queries=self._queries.queries(),
            exit_code=exit_code,
            failure_place=self._job_failure_place,
            failure_time=self._last_job_end / 1e3 if self._job_failure and self._last_job_end > 0 else None,
            other_settings=self._other_settings | self._queries.secret_settings,
            command=self._command,
        )
        redact(run)
        return run

    def _play_work(self, event: events.Event) -> None:
        match event:
            case events.StageSubmitted(info, properties):
                self._update_stage(stage := stage_of(info))
                stage.query, stage.listed_paths = purpose_of(properties)
                if stage.query is not None:
                    self._queries.submit_stage(stage.query, stage.id)
            case events.StageCompleted(info):
                self._update_stage(stage := stage_of(info))
                if stage.query is not None:
                    self._queries.complete_stage(stage.query, stage.id, info.accumulables)
            case events.JobStart(submitted):
                self._latest = max(self._latest, submitted)
            case events.JobEnd(result, completed):
                self._latest = max(self._latest, completed)
                message = result.exception.message or "A job failed"
                self._job_failure = None if result.result == "JobSucceeded" else gist(message)
                self._job_failure_place, self._last_job_end = place_of(message), completed
            case events.StageExecutorMetrics(executor_id, peaks) if executor_id in self._executors:
                _raise_peaks(self._executors[executor_id], peaks)

    def _play_application(self, event: events.Event) -> None:
        match event:
            case events.ExecutorAdded(moment, executor_id, info):
                self._latest = max(self._latest, moment)
                executor = self._executors.setdefault(executor_id, Executor(id=executor_id))
                executor.host, executor.cores, executor.added = info.host, info.total_cores, moment / 1e3
            case events.ExecutorRemoved(moment, executor_id, reason):
                self._latest = max(self._latest, moment)
                self._remove_executor(executor_id, moment / 1e3, reason)
            case events.EnvironmentUpdate(properties, system, hadoop) if properties:
                others = properties_of(hadoop) | properties_of(system)
                self._command = others.pop("sun.java.command", "")
                self._other_settings = holding_secrets(others)
                stated = {key: _as_text(value) for key, value in properties.items() if value is not None}
                self._settings = without_redacted(stated)
            case events.LogStart(version) | events.DatabricksLogStart(version):
                self._version = version or self._version
            case events.ApplicationStart():
                if self.start not in (None, event):
                    raise InputError("starts a second application; give each log its own file")
                self.start = event
            case events.ApplicationEnd():
                self._end = event

    def _end_task(self, event: events.TaskEnd) -> None:
        info = event.task_info
        if event.task_end_reason.reason == "Resubmitted":  # Not a new attempt: the earlier end, said again.
            if earlier := self._tasks.get(info.task_id):
                earlier.output_lost = True
            return
        if info.task_id not in self._tasks:
            self._tasks[info.task_id] = task_of(event)
        executor = self._executors.get(info.executor_id)
        if executor is None:
            executor = self._executors[info.executor_id] = Executor(id=info.executor_id, host=info.host)
        if event.task_executor_metrics is not None:
            _raise_peaks(executor, event.task_executor_metrics)

    def _update_stage(self, stage: Stage) -> None:
        if earlier := self._stages.get((stage.id, stage.attempt)):
            stage.submitted = stage.submitted or earlier.submitted
            stage.query, stage.listed_paths = earlier.query, earlier.listed_paths
        self._stages[stage.id, stage.attempt] = stage
        # Or a few stages with endless lists would hold any amount of memory within the limit on records.
        self._surcharge += (len(stage.parents) + len(stage.operators) + len(stage.cached_rdds)) // 16

    def _remove_executor(self, executor_id: str, moment: float, reason: str | None) -> None:
        # A pod that dies before it registers is removed without ever being added. It had no cores to give.
        executor = self._executors.setdefault(executor_id, Executor(id=executor_id, cores=0))
        if executor.removed is None:
            executor.removed, executor.removal_reason = moment, gist(reason, LOSS_LENGTH) if reason else None

    def _complete_stages(self, tasks: list[Task]) -> None:
        """Old versions date a stage only when it ends, and a busy driver drops events."""
        dated = {key for key, stage in self._stages.items() if stage.submitted is not None}
        undated: dict[tuple[int, int], list[Task]] = {}
        for task in tasks:
            if (task.stage, task.stage_attempt) not in dated:
                undated.setdefault((task.stage, task.stage_attempt), []).append(task)
        for (stage_id, attempt), own in undated.items():
            unheard_of = Stage(id=stage_id, attempt=attempt, task_count=len({task.index for task in own}))
            self._stages.setdefault((stage_id, attempt), unheard_of).submitted = min(task.launched for task in own)

    def _complete_executors(self, tasks: list[Task]) -> None:
        """Local mode announced no executor before Spark 1.6. Its cores show in how many tasks it ran at once."""
        unannounced: dict[str, list[Task]] = {key: [] for key, one in self._executors.items() if one.added is None}
        for task in tasks if unannounced else ():
            if task.executor in unannounced:
                unannounced[task.executor].append(task)
        for executor_id, own in unannounced.items():
            if own:
                self._executors[executor_id].cores = _most_at_once(own)

    def _last_moment(self, tasks: list[Task]) -> float:
        stages = (stage.completed or stage.submitted or 0.0 for stage in self._stages.values())
        return max(self._latest / 1e3, max(stages, default=0.0), max((task.finished for task in tasks), default=0.0))


def _raise_peaks(executor: Executor, peaks: events.MemoryPeaks) -> None:
    resident = peaks.jvm_resident + peaks.python_resident + peaks.other_resident
    if peaks.heap > executor.peak_heap_bytes:
        executor.peak_heap_bytes = peaks.heap
    if resident > executor.peak_resident_bytes:
        executor.peak_resident_bytes = resident


def _most_at_once(tasks: list[Task]) -> int:
    # Not up to `finished`: the driver hands a core its next task before it notes the end of the last.
    steps = sorted(step for task in tasks for step in ((task.launched, 1), (task.launched + task.run_seconds, -1)))
    return max(1, *accumulate(change for _, change in steps))


def _as_text(value: str | float | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
