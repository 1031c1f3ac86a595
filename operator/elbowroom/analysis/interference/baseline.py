"""How a job's tasks spend their time when nothing disturbs them, to compare a later run with.

A live driver does not tell a stage's operators, so stages are matched by what they read and write.
"""

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from elbowroom.analysis.arrays import Indices, group_quantile, group_sum
from elbowroom.analysis.interference.windows import Windows, task_windows
from elbowroom.spark.run import Run

BASELINE_RUNS = 5
_PARTS = ("input", "fetch", "shuffle", "output")
_WAITING_MORE = 0.7  # Stages of one kind differ, so this leans towards those that wait more.


# For one second of CPU: the seconds of running, of waiting for shuffle blocks, and of writing them.
StageBaseline = list[float]
StageBaselines = Mapping[str, Sequence[StageBaseline]]  # By kind of stage, from each of the latest runs.


def update_baselines(habits: StageBaselines, run: Run) -> dict[str, list[StageBaseline]]:
    """`run` must have been undisturbed."""
    known = {kind: list(seen) for kind, seen in habits.items()}
    if windows := task_windows(run):
        kinds = _kinds(windows)
        parts = (windows.busy, windows.fetch, windows.write)
        usual = np.column_stack(
            [group_quantile(kinds, part / windows.cpu, windows.busy, _WAITING_MORE) for part in parts]
        )
        for kind, row in zip(*np.unique(kinds, return_index=True), strict=True):
            habit = usual[row].round(3).tolist()
            known[_name(kind)] = [*known.get(_name(kind), []), habit][-BASELINE_RUNS:]
    return known


def window_baselines(windows: Windows, habits: StageBaselines) -> tuple[np.ndarray, ...]:
    """Each figure of a `Habit`, for each window. NaN where the job has shown no such stage."""
    table = np.full((2 ** len(_PARTS), 3), np.nan)
    for kind in range(len(table)):
        if seen := [habit for habit in habits.get(_name(kind), []) if len(habit) == 3]:
            table[kind] = list(map(median, zip(*seen, strict=True)))
    table[:, 0] = np.maximum(table[:, 0], 1)
    return tuple(table[_kinds(windows)].T)


def _kinds(windows: Windows) -> Indices:
    parts = (windows.input_bytes, windows.shuffle_read_bytes, windows.shuffle_write_bytes, windows.output_bytes)
    kinds: Indices = np.sum([(group_sum(windows.stage, part) > 0) << bit for bit, part in enumerate(parts)], axis=0)
    return kinds


def _name(kind: int) -> str:
    return "-".join(part for bit, part in enumerate(_PARTS) if kind >> bit & 1) or "compute"
