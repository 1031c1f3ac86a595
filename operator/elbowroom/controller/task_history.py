"""Keeps what a long slowdown needs from the tasks that the driver's client has dropped."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from elbowroom.analysis.finding import Finding
from elbowroom.analysis.interference.findings import FindingKey, finding_key
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.spark.run import Run, Task

_KEPT_WAVES = 15  # On each side of a slowdown's onset.
_MAX_KEPT_TASKS = 3000


class TaskHistory:
    """Without the tasks around its onset, a slowdown would come to look normal, and its cost would stop growing."""

    def __init__(self) -> None:
        self.dropped_seconds: dict[FindingKey, float] = defaultdict(float)  # What the dropped tasks cost the run.
        self._around_onsets: list[Task] = []
        self._costs: dict[int, tuple[FindingKey, float]] = {}  # By task id, as of the last detection.

    def restore(self, run: Run) -> Run:
        """Adds the kept tasks to the recent ones, and settles the cost of those that have gone."""
        tasks = {task.id: task for task in (*self._around_onsets, *run.tasks)}
        for task in self._costs.keys() - tasks.keys():
            key, seconds = self._costs.pop(task)
            self.dropped_seconds[key] += seconds
        return replace(run, tasks=list(tasks.values()))

    def record(
        self,
        run: Run,
        slowdowns: Sequence[SlowdownInterval],
        current: Sequence[SlowdownInterval],
        findings: Sequence[Finding],
    ) -> None:
        """`run` is what `restore` returned, and `current` are the slowdowns that continue."""
        self._around_onsets = []
        for slowdown in current:
            count = int(min(_KEPT_WAVES * slowdown.slots, _MAX_KEPT_TASKS / 2 / len(current)))
            own = [task for task in run.tasks if task.executor == slowdown.executor]
            own.sort(key=lambda task: task.finished)
            onset = sum(task.finished <= slowdown.began for task in own)
            self._around_onsets += own[max(onset - count, 0) : onset + count]

        self._costs, ended = {}, {task.id for task in run.tasks}
        for finding in findings:
            key = finding.reason, finding.node
            losses = [loss for slow in slowdowns if finding_key(slow) == key for loss in slow.task_losses.items()]
            per_second = (finding.lost_seconds - self.dropped_seconds[key]) / (sum(lost for _, lost in losses) or 1)
            self._costs |= {task: (key, lost * per_second) for task, lost in losses if task in ended}
