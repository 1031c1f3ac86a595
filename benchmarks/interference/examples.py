"""Training examples: each window of a run, labelled, as seen with more or less evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from msgspec.structs import replace

from benchmarks.interference.cases import REASONS, Case
from elbowroom.analysis.arrays import Indices, Vector, group_quantile
from elbowroom.analysis.finding import INTERFERENCE, Reason
from elbowroom.analysis.interference.detector import MAX_SLOWED_CPU_SHARE
from elbowroom.analysis.interference.features import Features, as_slices
from elbowroom.analysis.interference.slowdowns import detector_input
from elbowroom.analysis.interference.windows import Windows, task_windows
from elbowroom.spark.run import Run

UNDISTURBED, UNCLEAR = -1, -2
_MOST_RUN_SECONDS = 8
_SLOWED, _NOT_SLOWED = 1.25, 1.1


@dataclass(frozen=True)
class Examples:
    features: Features
    labels: Indices  # Into `INTERFERENCE`, or UNDISTURBED.
    weights: Vector
    workloads: np.ndarray

    def where(self, rows: np.ndarray) -> "Examples":
        features = {name: column[rows] for name, column in self.features.items()}
        return Examples(features, self.labels[rows], self.weights[rows], self.workloads[rows])


def examples_of(cases: Sequence[Case]) -> Examples:
    """Under a low CPU limit the model is not asked, so it does not learn from there."""
    parts = [part for case in cases if not case.recording.cpu_limit for part in _views(case)]
    parts += [_at_any_age(part, Random(number)) for number, part in enumerate(parts)]
    return Examples(
        {name: np.concatenate([part.features[name] for part in parts]) for name in parts[0].features},
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "weights", "workloads")),
    )


def window_labels(case: Case, windows: Windows) -> Indices:
    """A window is positive if a load ran on its node during most of it, and it waited more than its twin's did."""
    labels = np.full(len(windows), UNDISTURBED)
    if injection := case.injection:
        placements = case.recording.placements
        nodes = [placements[name].node if name in placements else "" for name in windows.executor_ids]
        overlap = np.minimum(windows.ended, injection.ended) - np.maximum(windows.began, injection.began)
        overlap = (
            overlap
            / np.maximum(windows.ended - windows.began, 1e-3)
            * np.isin(nodes, injection.load.nodes)[windows.executor]
        )
        slowdown = _twin_shares(case, windows) / windows.share
        labels[(overlap > 0) & ~(slowdown < _NOT_SLOWED)] = UNCLEAR
        labels[(overlap >= 0.5) & (slowdown >= _SLOWED)] = INTERFERENCE.index(REASONS[injection.load.resource])
    return labels


def _views(case: Case) -> Iterator[Examples]:
    """From the log and as seen live, with and without history, and with no, stock and quick node statistics."""
    later = case.run.ended + 20
    nodes = [{}, *(case.surroundings(later, thinned=thinned) for thinned in (False, True))]
    for run in (case.run, replace(case.run, stages=[])):
        for habits in ({}, case.habits):
            for surroundings in nodes:
                if evidence := detector_input(run, surroundings, habits):
                    windows, labels = evidence.windows, window_labels(case, evidence.windows)
                    whole = Examples(evidence.features, labels, _weights(windows), np.full(len(windows), case.workload))
                    is_as_meant = np.isnan(evidence.features["node_cpu"]) != bool(surroundings)
                    yield whole.where((labels != UNCLEAR) & (windows.share < MAX_SLOWED_CPU_SHARE) & is_as_meant)
                    if surroundings and not (habits or run.stages):
                        yield _unended(whole, windows).where((labels != UNCLEAR) & is_as_meant)


def _unended(examples: Examples, windows: Windows) -> Examples:
    """As if the tasks had not ended, so that the pod's use of CPU is all that is known of their progress."""
    share = np.clip(np.nan_to_num(examples.features["own_cpu"], nan=1), 0.001, 1)
    best = group_quantile(windows.stage, 1 / share, windows.seconds * share, 0.15)
    known = {"share": share, "stage_slowdown": 1 / share / best}
    features = as_slices(examples.features | known, np.ones(len(windows), bool))
    return Examples(features, examples.labels, examples.weights, examples.workloads)


def _at_any_age(examples: Examples, chance: Random) -> Examples:
    """Its CPU-starved windows again. Most loads met a warm executor, but a neighbour may meet one of any age."""
    starved = examples.where(examples.labels == INTERFERENCE.index(Reason.CPU_CONTENTION))
    ages = np.minimum(starved.features["executor_age"], chance.uniform(5, 60))
    return Examples(starved.features | {"executor_age": ages}, starved.labels, starved.weights / 2, starved.workloads)


def _weights(windows: Windows) -> Vector:
    """By time, but so that a run that was slow for long, such as a JVM's first, does not outweigh several others."""
    seconds = np.minimum(windows.seconds, 2)
    weights: Vector = seconds * min(_MOST_RUN_SECONDS / seconds.sum(), 1)
    return weights


def _twin_shares(case: Case, windows: Windows) -> Vector:
    """Twins run the same stages in the same order. NaN where they did not."""
    order = _stage_order(case.run)
    shares = []
    for twin in case.twins:
        if (theirs := task_windows(twin)) and len(_stage_order(twin)) == len(order):
            places = np.searchsorted(_stage_order(twin), theirs.stage)
            cpu, busy = (np.bincount(places, part, len(order)) for part in (theirs.cpu, theirs.busy))
            shares.append(cpu / np.maximum(busy, 1e-9))
    if not shares:
        return np.full(len(windows), np.nan)
    by_window: Vector = np.mean(shares, axis=0)[np.searchsorted(order, windows.stage)]
    return by_window


def _stage_order(run: Run) -> list[int]:
    return sorted({task.stage for task in run.tasks})
