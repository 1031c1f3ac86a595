"""Scores the detector on each workload's large runs, having trained it on the other workloads' small runs alone."""

import csv
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from itertools import repeat
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

from benchmarks.interference import verdicts
from benchmarks.interference.dataset import load_recordings
from benchmarks.interference.testbed import neighbour_of
from benchmarks.interference.verdicts import Evidence, Verdict
from elbowroom.analysis.finding import INTERFERENCE
from elbowroom.analysis.interference.detector import Detector, load_detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.recordings import LabeledRun, label_runs
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.training import TrainingSet, train, training_set
from elbowroom.spark.eventlog.reader import read_run

SCALING = Path(__file__).parents[3] / "shared/data/scaling"

Results = Sequence[tuple[LabeledRun, Verdict]]
console = Console(width=120, highlight=False)


def main() -> None:
    recordings = load_recordings()
    cases = label_runs(recordings)
    days = sorted({f"{datetime.fromtimestamp(one.run.started, UTC):%Y-%m-%d}" for one in recordings})
    console.print(
        f"{len(cases)} runs of {len({case.workload for case in cases})} workloads, recorded {', '.join(days)}"
    )
    detectors = held_out_detectors(cases)
    large = [case for case in cases if not case.is_small]

    def judged(verdict: Callable[[LabeledRun, Detector], Verdict], which: Sequence[LabeledRun] = large) -> Results:
        return [(case, verdict(case, detectors[case.workload])) for case in which]

    def seen(verdict: Callable[[LabeledRun, Detector, Evidence], Verdict], evidence: Evidence) -> Results:
        return judged(lambda case, detector: verdict(case, detector, evidence))

    whole = {"threshold rule": judged(lambda case, _: verdicts.by_threshold(case))}
    whole |= {evidence: seen(verdicts.on_whole_run, evidence) for evidence in Evidence}
    early: dict[str, Results] = {evidence: seen(verdicts.early, evidence) for evidence in Evidence}
    python = {name: [one for one in all_ if one[0].workload.startswith("python")] for name, all_ in whole.items()}
    _show_metrics("Large runs", whole)
    _show_metrics("Python workloads", python)
    _show_metrics("From the tenth of the tasks that follow the onset", early)
    _show_metrics("As if no task had ended", {Evidence.NODES: judged(verdicts.as_running)})
    for evidence in (Evidence.LOG, Evidence.NODES):
        _show_confusion(evidence, whole[evidence])
    _show_details(whole[Evidence.NODES])
    _show_public_runs()
    best, soon = metrics(whole[Evidence.NODES]), metrics(early[Evidence.NODES])
    worst = max(metrics(whole[evidence])["false_alarm_rate"] for evidence in Evidence)
    summary = {"f1": best["f1"], "cause_accuracy": best["cause_accuracy"], "false_alarm_rate": worst}
    print(json.dumps(summary | {"early_f1": soon["f1"], "by_evidence": {key: metrics(whole[key]) for key in whole}}))


def held_out_detectors(cases: Sequence[LabeledRun]) -> dict[str, Detector]:
    examples, workloads = training_set([case for case in cases if case.is_small]), sorted({c.workload for c in cases})
    with ProcessPoolExecutor() as pool:
        return dict(zip(workloads, pool.map(_train_without, workloads, repeat(examples)), strict=True))


def metrics(judged: Results) -> dict[str, float]:
    """An alarm on a run that a neighbour slowed by under 20% counts against F1. It is no false alarm on a clean run."""
    positives = [(case, verdict) for case, verdict in judged if case.label]
    found = [verdict.cause is case.label for case, verdict in positives if verdict.alarm]
    alone = [bool(verdict.alarm) for case, verdict in judged if not case.injection]
    unharmed = [bool(verdict.alarm) for case, verdict in judged if case.injection and not case.label]
    return {
        "f1": _share(2 * len(found), len(found) + len(positives) + sum(alone) + sum(unharmed)),
        "cause_accuracy": _share(sum(found), len(found)),
        "false_alarm_rate": _share(sum(alone), len(alone)),
        "found": len(found),
        "positives": len(positives),
        "false_alarms": sum(alone),
        "alone": len(alone),
        "unharmed_alarms": sum(unharmed),
        "unharmed": len(unharmed),
    }


def _share(part: float, whole: float) -> float:
    return round(part / whole, 3) if whole else 0


def _train_without(workload: str, examples: TrainingSet) -> Detector:
    return train(examples.where(examples.workloads != workload))


def _show_metrics(title: str, rows: Mapping[str, Results]) -> None:
    columns = ("F1", "Found", "Right cause", "Alarms: clean, look-alike", "Alarms: slowed under 20%")
    table = Table("Evidence", *columns, title=title)
    for name, judged in rows.items():
        got = metrics(judged)
        counts = [f"{got[part]} of {got[whole]}" for part, whole in _COUNTS]
        table.add_row(name, f"{got['f1']:.2f}", counts[0], f"{got['cause_accuracy']:.0%}", *counts[1:])
    console.print(table)


_COUNTS = (("found", "positives"), ("false_alarms", "alone"), ("unharmed_alarms", "unharmed"))


def _show_confusion(title: str, judged: Results) -> None:
    def truth(case: LabeledRun) -> str:
        return case.label or ("slowed under 20%" if case.injection else case.look_alike or "clean")

    def said(verdict: Verdict) -> str:
        return verdict.cause or ("own limit" if verdict.throttled else "cannot tell" if verdict.cannot_tell else "none")

    counts = Counter((truth(case), said(verdict)) for case, verdict in judged)
    answers = [*INTERFERENCE, "own limit", "cannot tell", "none"]
    table = Table("Truth", *(answer.removesuffix("Contention") for answer in answers), title=f"What was said, {title}")
    for row in sorted({row for row, _ in counts}, key=lambda row: (row not in INTERFERENCE, row)):
        table.add_row(row, *(str(counts[row, answer] or "") for answer in answers))
    console.print(table)


def _show_details(judged: Results) -> None:
    named, right, errors = 0, 0, []
    for case, verdict in judged:
        if case.label and case.injection and (alarm := verdict.alarm):
            load = case.injection.load
            tenant = neighbour_of(load)
            named += bool(alarm.neighbour)
            right += alarm.neighbour in {f"spark/{tenant}-{node}" for node in load.nodes}
            errors.append(abs(verdict.lost_seconds / (case.run.seconds * (1 - 1 / case.slowdown)) - 1))
    console.print(f"A neighbour was named in {named} of {len(errors)} detections, and was the right pod in {right}.")
    console.print(f"The seconds lost differ from the clean twin's by a median {median(errors):.0%}.")
    alarms = [(verdict.alarm.confidence or 0, bool(case.label)) for case, verdict in judged if verdict.alarm]
    for low, high in ((0, 0.9), (0.9, 1.01)):
        if these := [one for one in alarms if low <= one[0] < high]:
            stated, true = (sum(column) / len(these) for column in zip(*these, strict=True))
            console.print(f"Of {len(these)} alarms with a mean confidence of {stated:.0%}, {true:.0%} were positives.")


def _show_public_runs() -> None:
    if not (index := SCALING / "index.csv").exists():
        console.print("The public runs are absent, so they were not tried.")
        return
    with index.open() as listing:
        runs = (read_run(str(SCALING / row["file"])) for row in csv.DictReader(listing))
        said = [
            verdicts.verdict_of(interference_findings(run, find_slowdowns(run, load_detector(), {}, {})))
            for run in runs
        ]
    alarms, unknown = sum(bool(one.alarm) for one in said), sum(one.cannot_tell for one in said)
    console.print(f"Of {len(said)} ordinary public runs, {alarms} raised an alarm, and of {unknown} it cannot tell.")


if __name__ == "__main__":
    main()
