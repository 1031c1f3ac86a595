"""Rates each recorded co-location as the webhook would have, and compares a High rating with the real slowdown."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from benchmarks.interference.testbed import application_of
from benchmarks.recording import format_dates
from benchmarks.risk.dataset import NODE, RECORDS, RiskRecording, Snapshot, batches, load_recordings
from elbowroom.analysis.interference.recordings import LabeledRun, label_runs
from elbowroom.api.applications.kubeflow import read_application
from elbowroom.api.diagnosis import InterferenceRisk, RiskLevel
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.profile import ProfileDigest
from elbowroom.prediction.summary import demand_of, typical_demand
from elbowroom.scheduling.admission.risk import risk_on_nodes
from elbowroom.scheduling.contention import resource_profile_of
from elbowroom.scheduling.placement.pressure import node_load
from elbowroom.scheduling.placement.snapshot import Workload
from elbowroom.scheduling.thresholds import PRESSURE_ON_UTILIZATION
from lab.confinement import DISK_BYTES_PER_SECOND, LINK_BITS_PER_SECOND

CAPACITIES = {Bottleneck.DISK: DISK_BYTES_PER_SECOND, Bottleneck.NETWORK: LINK_BITS_PER_SECOND / 8}


class RatedRun(Struct, frozen=True):
    case: LabeledRun
    risk: InterferenceRisk
    risk_without_capacities: InterferenceRisk
    node_cpu: float  # As a share.


def rate_runs(recording: RiskRecording) -> Iterator[RatedRun]:
    snapshots = {snapshot.loads: snapshot for snapshot in recording.snapshots}
    for case in label_runs([recording.runs]):
        if not case.look_alike:
            workload, snapshot = _workload(case), snapshots[case.episode.trial.loads]
            node_cpu = snapshot.readings[-1].cpu / snapshot.usage.cores
            yield RatedRun(case, _risk(workload, snapshot, CAPACITIES), _risk(workload, snapshot, {}), node_cpu)


def accuracy(cases: Sequence[RatedRun], warned: Sequence[bool]) -> dict[str, float]:
    slowed = [rated.case.label is not None for rated in cases]
    right = sum(map(min, slowed, warned))
    shares = {"precision": right / max(sum(warned), 1), "recall": right / max(sum(slowed), 1)}
    return {name: round(value, 3) for name, value in (shares | {"f1": 2 * right / sum([*slowed, *warned])}).items()}


def score_methods(cases: Sequence[RatedRun]) -> dict[str, dict[str, float]]:
    def by_threshold(threshold: float) -> dict[str, float]:
        return accuracy(cases, [rated.node_cpu >= threshold for rated in cases])

    return {
        "High": accuracy(cases, [rated.risk.level is RiskLevel.HIGH for rated in cases]),
        "High, with no capacity labels": accuracy(
            cases, [rated.risk_without_capacities.level is RiskLevel.HIGH for rated in cases]
        ),
        f"Node CPU at {PRESSURE_ON_UTILIZATION:.0%}": by_threshold(PRESSURE_ON_UTILIZATION),
        "Node CPU, the best threshold in hindsight": max(
            (by_threshold(rated.node_cpu) for rated in cases), key=lambda figures: figures["f1"]
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    if not (recordings := load_recordings(parser.parse_args().folder)):
        raise SystemExit("there are no recordings; `make record-risk` makes them")
    scores = {}
    for recording in recordings:
        name, cases = recording.runs.name, list(rate_runs(recording))
        slowed = sum(bool(rated.case.label) for rated in cases)
        day = format_dates([recording.runs.run.started])
        print(f"{name}: {len(cases)} runs, of which {slowed} were slowed by 20% or more. Recorded {day}.")
        scores[name] = score_methods(cases)
        for method, figures in scores[name].items():
            print(f"  {method:44}", *(f"{figure} {value:.2f} " for figure, value in figures.items()))
    print(json.dumps({name: figures["High"] for name, figures in scores.items()}))


def _workload(case: LabeledRun) -> Workload:
    """Builds the workload with a profile from its clean twins, so the profile records no earlier slowdown."""
    batch = next(batch for batch in batches() if batch.name == case.recording.name)
    application = read_application(application_of(batch, packages=Path()))
    assert not isinstance(application.sizing, str)
    demands = (demand_of(twin, sum(task.input_bytes for task in twin.tasks)) for twin in case.twins)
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
