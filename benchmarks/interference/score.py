"""Scores the detector on each workload's large runs, after training it only on the other workloads' small runs."""

import csv
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from statistics import median

from rich.console import Console
from rich.table import Table

from benchmarks.interference import verdicts
from benchmarks.interference.dataset import load_recordings
from benchmarks.interference.testbed import neighbour_of
from benchmarks.interference.verdicts import Evidence, Verdict
from benchmarks.recording import PUBLIC_INDEX, format_dates
from elbowroom.analysis.finding import INTERFERENCE
from elbowroom.analysis.interference.detector import Detector, load_detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.recordings import LabeledRun, label_runs
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.training import TrainingSet, train, training_set
from elbowroom.spark.eventlog.reader import read_run

Results = Sequence[tuple[LabeledRun, Verdict]]
console = Console(width=120, highlight=False)


def main() -> None:
    recordings = load_recordings()
    cases = label_runs(recordings)
    days = format_dates(recording.run.started for recording in recordings)
    console.print(f"{len(cases)} runs of {len({case.workload for case in cases})} workloads, recorded {days}")
    detectors = held_out_detectors(cases)
    large = [case for case in cases if not case.is_small]

    def evaluate(verdict: Callable[[LabeledRun, Detector], Verdict], which: Sequence[LabeledRun] = large) -> Results:
        return [(case, verdict(case, detectors[case.workload])) for case in which]

    def with_evidence(verdict: Callable[[LabeledRun, Detector, Evidence], Verdict], evidence: Evidence) -> Results:
        return evaluate(lambda case, detector: verdict(case, detector, evidence))

    whole = {"threshold rule": evaluate(lambda case, _: verdicts.by_threshold(case))}
    whole |= {evidence: with_evidence(verdicts.on_whole_run, evidence) for evidence in Evidence}
    early: dict[str, Results] = {evidence: with_evidence(verdicts.early, evidence) for evidence in Evidence}
    python = {
        name: [result for result in results if result[0].workload.startswith("python")]
        for name, results in whole.items()
    }
    _show_metrics("Large runs", whole)
    _show_metrics("Python workloads", python)
    _show_metrics("From the tenth of the tasks that follow the onset", early)
    _show_metrics("As if no task had ended", {Evidence.NODES: evaluate(verdicts.as_running)})
    for evidence in (Evidence.LOG, Evidence.NODES):
        _show_confusion(evidence, whole[evidence])
    _show_details(whole[Evidence.NODES])
    _show_public_runs()
    best, early_scores = metrics(whole[Evidence.NODES]), metrics(early[Evidence.NODES])
    worst = max(metrics(whole[evidence])["false_alarm_rate"] for evidence in Evidence)
    summary = {"f1": best["f1"], "cause_accuracy": best["cause_accuracy"], "false_alarm_rate": worst}
    print(
        json.dumps(
            summary | {"early_f1": early_scores["f1"], "by_evidence": {key: metrics(whole[key]) for key in whole}}
        )
    )


def held_out_detectors(cases: Sequence[LabeledRun]) -> dict[str, Detector]:
    examples, workloads = training_set([case for case in cases if case.is_small]), sorted({c.workload for c in cases})
    with ProcessPoolExecutor() as pool:
        return dict(zip(workloads, pool.map(_train_without, workloads, repeat(examples)), strict=True))


def metrics(results: Results) -> dict[str, float]:
    """Computes F1 and the alarm counts.

    An alarm on a run that a neighbour slowed by under 20% lowers F1, but is not a false alarm.
    """
    positives = [(case, verdict) for case, verdict in results if case.label]
    found = [verdict.cause is case.label for case, verdict in positives if verdict.alarm]
    alone = [bool(verdict.alarm) for case, verdict in results if not case.injection]
    unharmed = [bool(verdict.alarm) for case, verdict in results if case.injection and not case.label]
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
    for name, results in rows.items():
        scores = metrics(results)
        counts = [f"{scores[part]} of {scores[whole]}" for part, whole in _COUNTS]
        table.add_row(name, f"{scores['f1']:.2f}", counts[0], f"{scores['cause_accuracy']:.0%}", *counts[1:])
    console.print(table)


_COUNTS = (("found", "positives"), ("false_alarms", "alone"), ("unharmed_alarms", "unharmed"))


def _show_confusion(title: str, results: Results) -> None:
    def truth(case: LabeledRun) -> str:
        return case.label or ("slowed under 20%" if case.injection else case.look_alike or "clean")

    def predicted(verdict: Verdict) -> str:
        return verdict.cause or (
            "own limit" if verdict.throttled else "inconclusive" if verdict.inconclusive else "none"
        )

    counts = Counter((truth(case), predicted(verdict)) for case, verdict in results)
    answers = [*INTERFERENCE, "own limit", "inconclusive", "none"]
    table = Table(
        "Truth", *(answer.removesuffix("Contention") for answer in answers), title=f"Confusion matrix, {title}"
    )
    for row in sorted({row for row, _ in counts}, key=lambda row: (row not in INTERFERENCE, row)):
        table.add_row(row, *(str(counts[row, answer] or "") for answer in answers))
    console.print(table)


def _show_details(results: Results) -> None:
    named, right, errors = 0, 0, []
    for case, verdict in results:
        if case.label and case.injection and (alarm := verdict.alarm):
            load = case.injection.load
            neighbour = neighbour_of(load)
            named += bool(alarm.neighbour)
            right += alarm.neighbour in {f"spark/{neighbour}-{node}" for node in load.nodes}
            errors.append(abs(verdict.lost_seconds / (case.run.seconds * (1 - 1 / case.slowdown)) - 1))
    console.print(f"A neighbour was named in {named} of {len(errors)} detections, and was the right pod in {right}.")
    console.print(f"The seconds lost differ from the clean twin's by a median {median(errors):.0%}.")
    alarms = [(verdict.alarm.confidence or 0, bool(case.label)) for case, verdict in results if verdict.alarm]
    for low, high in ((0, 0.9), (0.9, 1.01)):
        if in_range := [alarm for alarm in alarms if low <= alarm[0] < high]:
            stated, true = (sum(column) / len(in_range) for column in zip(*in_range, strict=True))
            console.print(
                f"Of {len(in_range)} alarms with a mean confidence of {stated:.0%}, {true:.0%} were positives."
            )


def _show_public_runs() -> None:
    if not PUBLIC_INDEX.exists():
        console.print("The public runs are absent, so they were not tried.")
        return
    with PUBLIC_INDEX.open() as listing:
        runs = (read_run(str(PUBLIC_INDEX.parent / row["file"])) for row in csv.DictReader(listing))
        found = [
            verdicts.verdict_of(interference_findings(run, find_slowdowns(run, load_detector(), {}, {})))
            for run in runs
        ]
    alarms, unknown = sum(bool(verdict.alarm) for verdict in found), sum(verdict.inconclusive for verdict in found)
    console.print(f"Of {len(found)} ordinary public runs, {alarms} raised an alarm, and {unknown} were inconclusive.")


if __name__ == "__main__":
    main()
