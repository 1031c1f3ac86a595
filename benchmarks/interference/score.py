"""Scores the shipped detector on long runs of workloads that it was not trained on.

It also cross-validates on the training runs, which are many more, but were in view when the rules were chosen.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import median

from rich.console import Console
from rich.table import Table

from benchmarks.interference.dataset import load_held_out, load_recordings
from benchmarks.interference.testbed import neighbour_of
from benchmarks.interference.verdicts import LOG_ALONE, Evidence, Verdict, by_detector, by_stall_threshold
from benchmarks.recording import format_dates
from elbowroom.analysis.finding import INTERFERENCE
from elbowroom.analysis.interference.detector import Detector, load_detector
from elbowroom.analysis.interference.recordings import LabeledRun, label_runs
from elbowroom.analysis.interference.training import train, training_set

Results = Sequence[tuple[LabeledRun, Verdict]]
console = Console(width=140, highlight=False)

INSTALLED, EARLY = "history and a stock kubelet", "the same, 30 s after the onset"
RESCALED = {f"the same, on nodes of {cores} cores": Evidence(node_cores=cores) for cores in (16, 96)}
EVIDENCE = {
    "log alone": LOG_ALONE,
    "with history": Evidence(nodes=False),
    "a stock kubelet, and no history": Evidence(history=False),
    "history and a stock kubelet, without PSI": Evidence(psi=False),
    INSTALLED: Evidence(),
    **RESCALED,
    EARLY: Evidence(is_early=True),
}
STALL_THRESHOLDS = [step / 20 for step in range(1, 16)]
_FOLDS = 5
_COUNTS = (("found", "positives"), ("false_alarms", "alone"), ("unharmed_alarms", "unharmed"))


def main() -> None:
    training = label_runs(load_recordings())
    detectors = cross_validated_detectors(training)
    larger = [case for case in training if not case.is_small and case.look_alike != "slower node"]
    _show_metrics("Training runs, cross-validated by workload", _evaluate(larger, detectors.__getitem__))

    if not (recordings := load_held_out()):
        raise SystemExit("there are no held-out recordings; `make record` makes them")
    cases = label_runs(recordings)
    if seen := {case.workload for case in cases} & detectors.keys():
        raise SystemExit(f"the detector was trained on {min(seen)}")
    rows = _evaluate(cases, lambda _: load_detector())
    for name in (INSTALLED, EARLY):
        by_threshold = {
            threshold: [(case, by_stall_threshold(case, threshold, EVIDENCE[name])) for case in cases]
            for threshold in STALL_THRESHOLDS
        }
        best = max(by_threshold, key=lambda threshold: metrics(by_threshold[threshold])["f1"])
        rows[f"baseline{', early' * (name == EARLY)}: PSI over {best:.0%}, the best in hindsight"] = by_threshold[best]
    days = format_dates(recording.run.started for recording in recordings)
    _show_metrics(f"{len(cases)} held-out runs of {len({case.workload for case in cases})} workloads, {days}", rows)
    _show_confusion(rows[INSTALLED])
    _show_details(rows[INSTALLED])
    scores = {name: metrics(results) for name, results in rows.items()}
    summary = {name: scores[INSTALLED][name] for name in ("f1", "cause_accuracy", "false_alarm_rate")}
    loss = round(summary["f1"] - min(scores[name]["f1"] for name in RESCALED), 3)
    print(json.dumps(summary | {"early_f1": scores[EARLY]["f1"], "rescaled_f1_loss": loss, "by_evidence": scores}))


def cross_validated_detectors(cases: Sequence[LabeledRun]) -> dict[str, Detector]:
    """Returns, for each workload, a detector that was trained without it."""
    examples, workloads = training_set(cases), sorted({case.workload for case in cases})
    detectors: dict[str, Detector] = {}
    for fold in (workloads[number::_FOLDS] for number in range(_FOLDS)):
        detectors |= dict.fromkeys(fold, train([example for example in examples if example.workload not in fold]))
    return detectors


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


def _evaluate(cases: Sequence[LabeledRun], detector_for: Callable[[str], Detector]) -> dict[str, Results]:
    return {
        name: [(case, by_detector(case, detector_for(case.workload), evidence)) for case in cases]
        for name, evidence in EVIDENCE.items()
    }


def _share(part: float, whole: float) -> float:
    return round(part / whole, 3) if whole else 0


def _show_metrics(title: str, rows: Mapping[str, Results]) -> None:
    columns = ("F1", "Found", "Right cause", "Alarms: clean, look-alike", "Alarms: slowed under 20%")
    table = Table("Evidence", *columns, title=title)
    for name, results in rows.items():
        scores = metrics(results)
        counts = [f"{scores[part]} of {scores[whole]}" for part, whole in _COUNTS]
        table.add_row(name, f"{scores['f1']:.2f}", counts[0], f"{scores['cause_accuracy']:.0%}", *counts[1:])
    console.print(table)


def _show_confusion(results: Results) -> None:
    def truth(case: LabeledRun) -> str:
        return case.label or ("slowed under 20%" if case.injection else case.look_alike or "clean")

    counts = Counter(
        (truth(case), verdict.cause or ("inconclusive" if verdict.inconclusive else "none"))
        for case, verdict in results
    )
    answers = [*INTERFERENCE, "inconclusive", "none"]
    table = Table("Truth", *(answer.removesuffix("Contention") for answer in answers), title=f"With {INSTALLED}")
    for row in sorted({row for row, _ in counts}, key=lambda row: (row not in INTERFERENCE, row)):
        table.add_row(row, *(str(counts[row, answer] or "") for answer in answers))
    console.print(table)


def _show_details(results: Results) -> None:
    right, errors = 0, []
    for case, verdict in results:
        if case.label and case.injection and (alarm := verdict.alarm):
            load = case.injection.load
            neighbour = neighbour_of(load)
            right += alarm.neighbour in {neighbour and f"spark/{neighbour}-{node}" for node in load.nodes}
            errors.append(abs(verdict.lost_seconds / (case.run.seconds * (1 - 1 / case.slowdown)) - 1))
    console.print(
        f"The right pod was named, or none for a load outside the lab, in {right} of {len(errors)} detections."
    )
    console.print(f"The seconds lost differ from the clean twins' by a median {median(errors):.0%}.")


if __name__ == "__main__":
    main()
