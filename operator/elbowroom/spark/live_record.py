"""A bounded record of a run's progress, from which it is analysed if it leaves no event log."""

from collections.abc import Iterable

from msgspec import Struct

from elbowroom.spark.driver_state import DriverEnvironment
from elbowroom.spark.rest import StageKey, StageProgress
from elbowroom.spark.run import Executor, Stage, Task

MAX_STAGES = 2000
# Of a stage's tasks, the first show its warm-up and spread, and the slowest show its skew.
FIRST_TASKS, SLOWEST_TASKS = 200, 10


class StageRecord(Struct):
    stage: Stage
    totals: Task
    ended_tasks: int
    running_tasks: int
    read_at: float


class LiveRecord(Struct):
    environment: DriverEnvironment | None = None
    executors: list[Executor] = []
    stages: dict[StageKey, StageRecord] = {}
    tasks: dict[StageKey, dict[int, Task]] = {}  # A sample of those that succeeded, by id.
    read_at: float = 0
    is_truncated: bool = False

    def add_stages(self, stages: Iterable[StageProgress], now: float) -> None:
        for row in () if self.is_truncated else stages:
            key = row.stage_id, row.attempt_id
            if row.submission_time and not (key in self.stages and self.stages[key].stage.completed):
                ended, running = (min(count, row.num_tasks) for count in (row.num_complete_tasks, row.num_active_tasks))
                self.stages[key] = StageRecord(row.stage, row.totals, ended, running, now)
        if len(self.stages) > MAX_STAGES:
            self.truncate()

    def truncate(self) -> None:
        """Drops the stages for good, because a part of them would pass for the whole run."""
        self.stages, self.tasks, self.is_truncated = {}, {}, True

    def add_tasks(self, tasks: Iterable[Task], limit: int) -> None:
        """Samples the tasks. Beyond `limit`, it drops the samples of the stages that took the least task time."""
        changed = set()
        for task in () if self.is_truncated else tasks:
            if task.succeeded:
                changed.add(key := (task.stage, task.stage_attempt))
                self.tasks.setdefault(key, {})[task.id] = task
        first_count = min(FIRST_TASKS, limit // 2)
        for key in changed:
            ordered = sorted(self.tasks[key].values(), key=lambda task: task.id)
            slowest = sorted(ordered[first_count:], key=lambda task: task.launched - task.finished)[:SLOWEST_TASKS]
            self.tasks[key] = {task.id: task for task in (*ordered[:first_count], *slowest)}
        surplus = sum(map(len, self.tasks.values())) - limit
        for key in sorted(self.tasks, key=self._task_seconds) if surplus > 0 else ():
            surplus -= len(self.tasks.pop(key))
            if surplus <= 0:
                break

    @property
    def task_count(self) -> int:
        return sum(max(record.stage.task_count, 0) for record in self.stages.values())

    def _task_seconds(self, key: StageKey) -> float:
        return self.stages[key].totals.run_seconds if key in self.stages else 0
