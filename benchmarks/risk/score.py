"""Rates each recorded co-location as the webhook would have, and compares a High rating with the real slowdown."""

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import median

from msgspec import Struct

from benchmarks.interference.testbed import application_of
from benchmarks.recording import format_dates
from benchmarks.risk.dataset import HELD_OUT, NODE, RECORDS, RiskRecording, Snapshot, batches, load_recordings
from benchmarks.targets import format_targets
from elbowroom.analysis.interference.recordings import LabeledRun, label_runs
from elbowroom.api.applications.kubeflow import read_application
from elbowroom.api.diagnosis import InterferenceRisk, RiskLevel
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.profile import ProfileDigest
from elbowroom.prediction.summary import demand_of, measured_disk_rate, typical_demand
from elbowroom.scheduling.admission.risk import risk_on_nodes
from elbowroom.scheduling.contention import resource_profile_of
from elbowroom.scheduling.placement.pressure import node_load
from elbowroom.scheduling.placement.snapshot import Workload
from elbowroom.scheduling.thresholds import (
    CPU_PRESSURE_STALL,
    DISK_PRESSURE_STALL,
    PRESSURE_ON_UTILIZATION,
    SLOWDOWN_CALIBRATION,
)
from lab.confinement import DISK_BYTES_PER_SECOND, LINK_BITS_PER_SECOND

CAPACITIES = {Bottleneck.DISK: DISK_BYTES_PER_SECOND, Bottleneck.NETWORK: LINK_BITS_PER_SECOND / 8}
AS_INSTALLED = "High, as installed"
TARGET = 0.85
_READING_LAG_SECONDS = 5


class RatedRun(Struct, frozen=True):
    case: LabeledRun
    risk: InterferenceRisk  # On a node that has no capacity labels and has learned nothing.
    risk_with_capacities: InterferenceRisk
    node_cpu: float  # As a share, like the two stalls.
    cpu_stall: float  # Of the pod that was stalled most.
    disk_stall: float

    def expected(self, slowdown: float) -> float:
        """The run's slowdown if the load slows it this much. Some loads were stopped before the run ended."""
        clean, load = median(twin.seconds for twin in self.case.twins), self.case.injection
        loaded_seconds = load.ended - self.case.episode.began if load else math.inf
        if loaded_seconds >= self.case.run.seconds:
            return slowdown
        return min(slowdown, 1 + loaded_seconds / clean * (1 - 1 / slowdown))


def rate_runs(recording: RiskRecording) -> Iterator[RatedRun]:
    snapshots = {snapshot.loads: snapshot for snapshot in recording.snapshots}
    for case in label_runs([recording.runs]):
        if not case.look_alike:
            workload, snapshot = _workload(case), snapshots[case.episode.trial.loads]
            reading = snapshot.readings[-1]
            yield RatedRun(
                case,
                risk=_risk(workload, snapshot, {}),
                risk_with_capacities=_risk(workload, snapshot, CAPACITIES),
                node_cpu=reading.cpu / snapshot.usage.cores,
                cpu_stall=max(reading.cpu_stalls.values(), default=0),
                disk_stall=reading.disk_stall,
            )


def accuracy(cases: Sequence[RatedRun], warned: Sequence[bool]) -> dict[str, float]:
    slowed = [rated.case.label is not None for rated in cases]
    right = sum(map(min, slowed, warned))
    shares = {"precision": right / max(sum(warned), 1), "recall": right / max(sum(slowed), 1)}
    return {name: round(value, 3) for name, value in (shares | {"f1": 2 * right / sum([*slowed, *warned])}).items()}


def score_methods(cases: Sequence[RatedRun]) -> dict[str, dict[str, float]]:
    def by_thresholds(cpu: float, cpu_stall: float = math.inf, disk_stall: float = math.inf) -> dict[str, float]:
        warned = [
            rated.node_cpu >= cpu or rated.cpu_stall >= cpu_stall or rated.disk_stall >= disk_stall for rated in cases
        ]
        return accuracy(cases, warned)

    columns = zip(*((rated.node_cpu, rated.cpu_stall, rated.disk_stall) for rated in cases), strict=True)
    candidates = product(*(sorted({*column, math.inf}) for column in columns))
    return {
        AS_INSTALLED: accuracy(cases, [rated.risk.level is RiskLevel.HIGH for rated in cases]),
        "High, with capacity labels": accuracy(
            cases, [rated.risk_with_capacities.level is RiskLevel.HIGH for rated in cases]
        ),
        f"Node CPU at {PRESSURE_ON_UTILIZATION:.0%}": by_thresholds(PRESSURE_ON_UTILIZATION),
        "Node CPU or stalls, at the same thresholds": by_thresholds(
            PRESSURE_ON_UTILIZATION, CPU_PRESSURE_STALL, DISK_PRESSURE_STALL
        ),
        "Node CPU or stalls, the best in hindsight": max(
            (by_thresholds(*candidate) for candidate in candidates), key=lambda figures: figures["f1"]
        ),
    }


def slowdown_errors(cases: Sequence[RatedRun], calibration: float = SLOWDOWN_CALIBRATION) -> list[float]:
    """The logarithm of the predicted over the real slowdown, for each run that was rated High as installed."""
    scale = calibration / SLOWDOWN_CALIBRATION
    return [
        math.log(rated.expected(1 + scale * (rated.risk.slowdown - 1)) / rated.case.slowdown)
        for rated in cases
        if rated.risk.level is RiskLevel.HIGH and rated.risk.slowdown
    ]


def fit_calibration(cases: Sequence[RatedRun]) -> float:
    """The value of `SLOWDOWN_CALIBRATION` with the least absolute error on these runs."""
    return min((step / 20 for step in range(5, 41)), key=lambda value: sum(map(abs, slowdown_errors(cases, value))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    if not (recordings := load_recordings(parser.parse_args().folder)):
        raise SystemExit("there are no recordings; `make record-risk` makes them")
    groups: dict[str, list[RatedRun]] = {}
    for name, recording in recordings.items():
        groups.setdefault(HELD_OUT if name == HELD_OUT else "development", []).extend(rate_runs(recording))
    headlines = {name: _report(name, cases) for name, cases in groups.items()}
    if development := groups.get("development"):
        print(
            f"Calibration: {SLOWDOWN_CALIBRATION} is in use, and {fit_calibration(development)} fits development best."
        )
    if held_out := headlines.get(HELD_OUT):
        targets = {f"{TARGET:.0%} {figure}": held_out[figure] >= TARGET for figure in ("precision", "recall")}
        print(f"Targets, held out and as installed: {format_targets(targets)}")
    else:
        print("The held-out batch is missing; `make record-risk` records it.")
    print(json.dumps(headlines))


def _report(name: str, cases: Sequence[RatedRun]) -> dict[str, float]:
    """Prints the scores of these runs, and returns those of a default installation."""
    slowed = [rated for rated in cases if rated.case.label]
    days = format_dates(rated.case.episode.began for rated in cases)
    print(f"{name}: {len(cases)} runs, of which {len(slowed)} were slowed by 20% or more. Recorded {days}.")
    scores = score_methods(cases)
    for method, figures in scores.items():
        print(f"  {method:44}", *(f"{figure} {value:.2f} " for figure, value in figures.items()))
    missed = Counter(str(rated.case.label) for rated in slowed if rated.risk.level is not RiskLevel.HIGH)
    print("  Missed as installed:", ", ".join(f"{count} {label}" for label, count in missed.most_common()) or "none")
    if not (errors := slowdown_errors(cases)):
        return scores[AS_INSTALLED]
    error, bias = median(abs(math.expm1(error)) for error in errors), math.expm1(median(errors))
    print(f"  Predicted slowdown of the {len(errors)} runs rated High: median error {error:.0%}, bias {bias:+.0%}")
    return scores[AS_INSTALLED] | {"slowdown_error": round(error, 3), "slowdown_bias": round(bias, 3)}


def _workload(case: LabeledRun) -> Workload:
    """Builds the workload with a profile from its clean twins, so the profile records no earlier slowdown."""
    application = read_application(application_of(batches()[0], packages=Path()))  # All have the same executor.
    assert not isinstance(application.sizing, str)
    demands = (
        demand_of(
            twin,
            sum(task.input_bytes for task in twin.tasks),
            measured_disk_rate(twin, case.node_evidence(twin.ended + _READING_LAG_SECONDS, stock_kubelet=False)),
        )
        for twin in case.twins
    )
    status = {"demand": typical_demand(list(filter(None, demands)))}
    resource_profile = resource_profile_of(
        application, ProfileDigest.model_validate({"metadata": {"name": "job"}, "status": status})
    )
    return Workload(sizing=application.sizing, constraints=application.constraints, profile=resource_profile)


def _risk(workload: Workload, snapshot: Snapshot, capacities: dict[Bottleneck, float]) -> InterferenceRisk:
    load = node_load(snapshot.node, snapshot.pods, snapshot.readings, snapshot.usage, capacities, snapshot.time)
    return risk_on_nodes(workload, [snapshot.node], {NODE: load})


if __name__ == "__main__":
    main()
