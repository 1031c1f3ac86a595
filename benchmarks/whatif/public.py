"""Scores `elbowroom whatif --cores` on public runs of one job and size at several core counts."""

import csv
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from statistics import median

from elbowroom.analysis.tasks import TaskTable, task_table
from elbowroom.prediction.whatif import Scenario, WhatIf
from elbowroom.spark.eventlog.reader import read_run

NEAR_FACTOR = 2


def errors(source: list[TaskTable], cores: int, real: list[TaskTable]) -> list[tuple[float, float]]:
    """Ours, and that of dividing the time by the cores. From first task to last, against the real runs' median."""
    span = median(work.span for work in real)
    models = [(WhatIf(work), work.span) for work in source]
    return [
        (
            abs(model.outcome(Scenario(cores=cores)).task_span_seconds / span - 1),
            abs(own * model.cores / cores / span - 1),
        )
        for model, own in models
    ]


def score_public_runs(index: Path) -> float:
    """Prints a table, and gives the median error."""
    runs: dict[tuple[str, str], dict[int, list[TaskTable]]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(index.read_text().splitlines()):
        work = task_table(read_run(str(index.parent / row["file"])))
        runs[row["application"], row["input_size"]][int(row["cores"])].append(work)
    scores: dict[tuple[str, bool], list[tuple[float, float]]] = defaultdict(list)
    for (job, _), by_cores in runs.items():
        for before, after in permutations(by_cores, 2):
            is_far = max(before, after) > NEAR_FACTOR * min(before, after)
            scores[job, is_far] += errors(by_cores[before], after, by_cores[after])
    print(f"{'Public job':12}{'Cores change':16}{'Cases':>6}{'Median error':>14}{'Time / cores':>14}")
    for (job, is_far), pairs in sorted(scores.items()):
        ours, plain = map(median, zip(*pairs, strict=True))
        change = f"{'over' if is_far else 'up to'} {NEAR_FACTOR}x"
        print(f"{job:12}{change:16}{len(pairs):6}{ours:14.0%}{plain:14.0%}")
    return median(ours for pairs in scores.values() for ours, _ in pairs)
