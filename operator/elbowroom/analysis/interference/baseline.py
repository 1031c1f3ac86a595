"""How a job's tasks spend their time without interference, for comparison with a later run.

A live driver does not report a stage's operators, so stages are matched by what they read and write.
"""

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from elbowroom.analysis.arrays import Indices, group_quantile, group_sum
from elbowroom.analysis.interference.windows import Windows, task_windows
from elbowroom.spark.run import Run

BASELINE_RUNS = 5
_IO_KINDS = ("input", "fetch", "shuffle", "output")
_QUANTILE = 0.7  # Stages of one kind differ, so this leans towards those that wait more.


# For each second of CPU time: the seconds of running, of waiting for shuffle blocks, and of writing them.
StageBaseline = list[float]
StageBaselines = Mapping[str, Sequence[StageBaseline]]  # By kind of stage, from each of the latest runs.


def update_baselines(baselines: StageBaselines, run: Run) -> dict[str, list[StageBaseline]]:
    """Returns the baselines with a run added. That run must have had no interference."""
    known = {kind: list(recent) for kind, recent in baselines.items()}
    if windows := task_windows(run):
        kinds = _kinds(windows)
        parts = (windows.busy, windows.fetch, windows.write)
        usual = np.column_stack([group_quantile(kinds, part / windows.cpu, windows.busy, _QUANTILE) for part in parts])
        for kind, row in zip(*np.unique(kinds, return_index=True), strict=True):
            baseline = usual[row].round(3).tolist()
            known[_name(kind)] = [*known.get(_name(kind), []), baseline][-BASELINE_RUNS:]
    return known


def window_baselines(windows: Windows, baselines: StageBaselines) -> tuple[np.ndarray, ...]:
    """Returns each figure of a `StageBaseline` for each window, or NaN where the job has had no such stage."""
    table = np.full((2 ** len(_IO_KINDS), 3), np.nan)
    for kind in range(len(table)):
        if recent := [baseline for baseline in baselines.get(_name(kind), []) if len(baseline) == 3]:
            table[kind] = list(map(median, zip(*recent, strict=True)))
    table[:, 0] = np.maximum(table[:, 0], 1)
    return tuple(table[_kinds(windows)].T)


def _kinds(windows: Windows) -> Indices:
    parts = (windows.input_bytes, windows.shuffle_read_bytes, windows.shuffle_write_bytes, windows.output_bytes)
    kinds: Indices = np.sum([(group_sum(windows.stage, part) > 0) << bit for bit, part in enumerate(parts)], axis=0)
    return kinds


def _name(kind: int) -> str:
    return "-".join(part for bit, part in enumerate(_IO_KINDS) if kind >> bit & 1) or "compute"
