"""How much later a run ended for work that was done twice, and for executors that it lacked."""

from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.breakdown.order import order_of
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.breakdown.slots import Level, slots_of
from elbowroom.analysis.breakdown.work import work_of
from elbowroom.analysis.failures.pods import PodStory
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.spark.run import Run, Task

REGISTERING_SECONDS = 8  # From a container's start until its executor takes tasks.

Gap = tuple[float, float]  # From when until when one executor was missing.


def of_waste(run: Run, wasted: Sequence[Task]) -> float:
    if not wasted:
        return 0
    work, ids = work_of(run), {task.id for task in wasted}
    is_wasted = np.array([task.id in ids for task in work.tasks])
    return max(work.span - Replay(work).span(work.seconds * ~is_wasted), 0)


def of_gaps(gaps: Sequence[Gap], run: Run | None, pods: PodStory) -> float:
    """Each second counts by the share of the executors that was missing, and only while tasks were queued for them."""
    if not (gaps := [(began, ended) for began, ended in gaps if ended > began]):
        return 0
    missing = Level.of(*np.array(gaps).T)
    if run and run.tasks:
        work = work_of(run)
        present, queued = slots_of(work), Level.of(order_of(work).submitted[work.stage], work.launched)
        each = max(max(one.cores for one in run.executors) // cores_per_task(run.settings), 1)
    else:  # Without tasks to tell otherwise, there was work for them all.
        lives = [(pod.started + REGISTERING_SECONDS, pod.left or pods.ended) for pod in pods.executors if pod.started]
        present, queued, each = Level.of(*np.array(lives or [(0, 0)], float).T), missing, 1
    edges = np.unique(np.concatenate([missing.moments, present.moments, queued.moments]))
    lacking = np.minimum(missing.at(edges[:-1]) * each, queued.at(edges[:-1]))
    return float(np.diff(edges) @ (lacking / np.maximum(lacking + present.at(edges[:-1]), 1)))
