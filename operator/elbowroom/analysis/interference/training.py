"""Trains the interference detector with scikit-learn, and exports its trees as plain numbers.

Each window of each labeled run is an example, repeated for each kind of evidence that the detector may have. Training
is deterministic: the same recordings give the same file.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from elbowroom.analysis.arrays import Indices, Vector, group_quantile
from elbowroom.analysis.finding import INTERFERENCE, Reason
from elbowroom.analysis.interference.detector import MAX_SLOWED_CPU_SHARE, Classifier, Detector, Forest, Tree
from elbowroom.analysis.interference.features import Features, as_slices
from elbowroom.analysis.interference.recordings import REASONS, LabeledRun
from elbowroom.analysis.interference.slowdowns import detector_input
from elbowroom.analysis.interference.windows import Windows, task_windows
from elbowroom.errors import InputError
from elbowroom.spark.run import Run

UNDISTURBED, UNCLEAR = -1, -2  # The labels of windows that are negative, and of those that are left out.
# A loaded window is positive from the first of these slowdowns against its twins, and negative below the second.
_SLOWED, _NOT_SLOWED = 1.25, 1.1
_MAX_RUN_WEIGHT = 8  # In seconds.
# The features that tell whether a window was slowed. More of one can only make that more (1) or less (-1) likely.
_MONOTONIC_CONSTRAINTS = {
    "share": -1,
    "recent_share": -1,
    "slowdown": 1,
    "stage_slowdown": 1,
    "stage_fetch": 1,
    "stage_write": 1,
    "history_slowdown": 1,
    "history_fetch": 1,
    "history_write": 1,
    "start_drag": 1,
    "lag": 1,
    "other_process": -1,
    "other_system": -1,
    "executor_age": 1,
    "stage_age": 1,
    "own_cpu": -1,
    "crowded_cpu": 1,
    "resolution": 0,
    "peers_share": 0,
    "gc": -1,
    **dict.fromkeys(("cpu_rivalry", "memory_rivalry", "disk_rivalry", "link_rivalry", "rivalry"), 1),
    **dict.fromkeys(("cpu_stall", "memory_stall", "disk_stall"), 1),
}
_CAUSE_FEATURES = (
    *("fetch", "write", "start_drag", "lag", "other_system", "node_cpu"),
    *("cpu_rivalry", "memory_rivalry", "disk_rivalry", "link_rivalry", "cpu_stall", "memory_stall", "disk_stall"),
)
_FOLDS = 3
_MAX_THRESHOLD = 1e30  # JSON has no infinity.


@dataclass(frozen=True)
class TrainingSet:
    """The examples, with a row for each window."""

    features: Features
    labels: Indices  # An index into `INTERFERENCE`, or `UNDISTURBED`.
    weights: Vector
    workloads: np.ndarray

    def where(self, rows: np.ndarray) -> "TrainingSet":
        features = {name: column[rows] for name, column in self.features.items()}
        return TrainingSet(features, self.labels[rows], self.weights[rows], self.workloads[rows])


def training_set(runs: Sequence[LabeledRun]) -> TrainingSet:
    """Builds the examples from labeled runs.

    Runs under a CPU limit are left out, because the model is not asked about those.
    """
    parts = [part for labeled in runs if not labeled.recording.cpu_limit for part in _examples_of(labeled)]
    if not parts:
        raise InputError("no run can be used: each one failed, has no task CPU times, or ran under a CPU limit")
    parts += [_at_any_age(part, Random(number)) for number, part in enumerate(parts)]
    return TrainingSet(
        {name: np.concatenate([part.features[name] for part in parts]) for name in parts[0].features},
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "weights", "workloads")),
    )


def train(examples: TrainingSet) -> Detector:
    """Fits one classifier to task metrics alone, and another to the windows that also have node statistics."""
    is_measured = ~np.isnan(examples.features["node_cpu"])
    with threadpool_limits(1):  # One thread sums in a fixed order, and is faster on so little data.
        from_tasks = _fit_classifier(examples.where(~is_measured), "with task metrics")
        with_nodes = _fit_classifier(examples.where(is_measured), "with node statistics") if is_measured.any() else None
    return Detector(from_tasks=from_tasks, with_nodes=with_nodes)


def window_labels(labeled: LabeledRun, windows: Windows) -> Indices:
    """Labels a window positive if a load ran on its node for most of it, and it waited more than its twins did."""
    labels = np.full(len(windows), UNDISTURBED)
    if injection := labeled.injection:
        placements = labeled.recording.placements
        nodes = [placements[name].node if name in placements else "" for name in windows.executor_ids]
        overlap = np.minimum(windows.ended, injection.ended) - np.maximum(windows.began, injection.began)
        overlap /= np.maximum(windows.ended - windows.began, 1e-3)
        overlap *= np.isin(nodes, injection.load.nodes)[windows.executor]
        slowdown = _twin_shares(labeled, windows) / windows.share
        labels[(overlap > 0) & ~(slowdown < _NOT_SLOWED)] = UNCLEAR
        labels[(overlap >= 0.5) & (slowdown >= _SLOWED)] = INTERFERENCE.index(REASONS[injection.load.resource])
    return labels


def _examples_of(labeled: LabeledRun) -> Iterator[TrainingSet]:
    """Yields a run's windows once for each combination of evidence.

    The run is read from its log or live, with or without baselines, and with node statistics that are absent, frequent
    or as rare as a stock kubelet's.
    """
    later = labeled.run.ended + 20
    nodes = [{}, *(labeled.node_evidence(later, stock_kubelet=stock) for stock in (False, True))]
    for run in (labeled.run, replace(labeled.run, stages=[])):
        for baselines in ({}, labeled.baselines):
            for node_evidence in nodes:
                if evidence := detector_input(run, node_evidence, baselines):
                    windows, labels = evidence.windows, window_labels(labeled, evidence.windows)
                    whole = TrainingSet(
                        evidence.features, labels, _weights(windows), np.full(len(windows), labeled.workload)
                    )
                    has_expected_nodes = np.isnan(evidence.features["node_cpu"]) != bool(node_evidence)
                    yield whole.where((labels != UNCLEAR) & (windows.share < MAX_SLOWED_CPU_SHARE) & has_expected_nodes)
                    if node_evidence and not (baselines or run.stages):
                        yield _as_running(whole, windows).where((labels != UNCLEAR) & has_expected_nodes)


def _as_running(examples: TrainingSet, windows: Windows) -> TrainingSet:
    """Returns the examples as if their tasks were still running, when only the pod's CPU usage shows their progress."""
    share = np.clip(np.nan_to_num(examples.features["own_cpu"], nan=1), 0.001, 1)
    best = group_quantile(windows.stage, 1 / share, windows.seconds * share, 0.15)
    known = {"share": share, "stage_slowdown": 1 / share / best}
    features = as_slices(examples.features | known, np.ones(len(windows), bool))
    return dataclasses.replace(examples, features=features)


def _at_any_age(examples: TrainingSet, random: Random) -> TrainingSet:
    """Repeats the CPU-starved windows with younger executors.

    Most recorded loads met a warm executor, but a real neighbour may meet one of any age.
    """
    starved = examples.where(examples.labels == INTERFERENCE.index(Reason.CPU_CONTENTION))
    ages = np.minimum(starved.features["executor_age"], random.uniform(5, 60))
    return dataclasses.replace(starved, features=starved.features | {"executor_age": ages}, weights=starved.weights / 2)


def _weights(windows: Windows) -> Vector:
    """Weights windows by their duration.

    A run's total is capped, so that one long run does not outweigh several others.
    """
    seconds = np.minimum(windows.seconds, 2)
    weights: Vector = seconds * min(_MAX_RUN_WEIGHT / seconds.sum(), 1)
    return weights


def _twin_shares(labeled: LabeledRun, windows: Windows) -> Vector:
    """For each window, the CPU share of the same stage in the clean twins. It is NaN if no twin ran the same stages."""
    order = _stage_order(labeled.run)
    shares = []
    for twin in labeled.twins:
        if (twin_windows := task_windows(twin)) and len(_stage_order(twin)) == len(order):
            positions = np.searchsorted(_stage_order(twin), twin_windows.stage)
            cpu, busy = (np.bincount(positions, part, len(order)) for part in (twin_windows.cpu, twin_windows.busy))
            shares.append(cpu / np.maximum(busy, 1e-9))
    if not shares:
        return np.full(len(windows), np.nan)
    by_window: Vector = np.mean(shares, axis=0)[np.searchsorted(order, windows.stage)]
    return by_window


def _stage_order(run: Run) -> list[int]:
    return sorted({task.stage for task in run.tasks})


def _fit_classifier(examples: TrainingSet, kind: str) -> Classifier:
    is_slowed = examples.labels != UNDISTURBED
    if len(set(examples.workloads[is_slowed])) < 2 or is_slowed.all():
        raise InputError(
            f"training needs at least two workloads {kind}, each run alone and beside a load that slowed it"
        )
    slowed = examples.where(is_slowed)
    causes = np.unique(slowed.labels)
    return Classifier(
        slowed=_fit_calibrated(examples, is_slowed),
        cause=_fit_forest(slowed, slowed.labels, rounds=25) if len(causes) > 1 else Forest(["share"], [0], []),
        causes=[INTERFERENCE[cause] for cause in causes],
    )


def _fit_calibrated(examples: TrainingSet, is_slowed: np.ndarray) -> Forest:
    """Fits the forest that tells whether a window was slowed.

    Platt scaling on held-out workloads calibrates its probabilities.
    """
    out_of_fold = np.zeros(len(is_slowed))
    folds = GroupKFold(min(_FOLDS, len(set(examples.workloads))))
    for fitted, held_out in folds.split(out_of_fold, groups=examples.workloads):
        forest = _fit_forest(examples.where(fitted), is_slowed[fitted], rounds=60, constraints=_MONOTONIC_CONSTRAINTS)
        out_of_fold[held_out] = forest.scores(examples.where(held_out).features)[:, 0]
    platt = LogisticRegression().fit(out_of_fold[:, None], is_slowed, examples.weights)
    if platt.coef_[0, 0] <= 0:  # Scaling by this would make a detector that blames the clean windows.
        raise InputError(
            "the trained model does no better than chance on held-out workloads; add more workloads and runs"
        )
    return _fit_forest(
        examples, is_slowed, 60, _MONOTONIC_CONSTRAINTS, float(platt.coef_[0, 0]), float(platt.intercept_[0])
    )


def _fit_forest(
    examples: TrainingSet,
    labels: np.ndarray,
    rounds: int,
    constraints: dict[str, int] | None = None,
    scale: float = 1,
    shift: float = 0,
) -> Forest:
    """Fits gradient-boosted trees and exports them, with their scores multiplied by `scale` and moved by `shift`."""
    wanted = constraints or _CAUSE_FEATURES
    names = [name for name, column in examples.features.items() if name in wanted and not np.isnan(column).all()]
    table = np.column_stack([examples.features[name] for name in names])
    model = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=0.15,
        max_depth=3,
        max_bins=63,
        min_samples_leaf=40,
        l2_regularization=10,
        max_features=0.5,
        monotonic_cst=[constraints.get(name, 0) for name in names] if constraints else None,
        early_stopping=False,
        random_state=0,
    ).fit(table, labels, examples.weights)
    # scikit-learn has no public API for its trees, so the copy is checked against the original.
    trees = [_export_tree(output, tree.nodes, scale) for step in model._predictors for output, tree in enumerate(step)]
    forest = Forest(names, (model._baseline_prediction[0] * scale + shift).round(5).tolist(), trees)
    expected = model.decision_function(table).reshape(len(table), -1) * scale + shift
    if np.abs(forest.scores(examples.features) - expected).max() > 0.01:
        raise RuntimeError("the exported trees differ from scikit-learn's; has its layout changed?")
    if not constraints and len(forest.baseline) == 1:  # A binary model scores only the second cause.
        return Forest(names, [0, *forest.baseline], [msgspec.structs.replace(tree, output=1) for tree in trees])
    return forest


def _export_tree(output: int, nodes: Any, scale: float) -> Tree:
    is_leaf = nodes["is_leaf"].astype(bool)
    return Tree(
        output=output,
        feature=np.where(is_leaf, -1, nodes["feature_idx"]).tolist(),
        threshold=np.where(
            is_leaf, (nodes["value"] * scale).round(5), nodes["num_threshold"].clip(max=_MAX_THRESHOLD)
        ).tolist(),
        left=nodes["left"].tolist(),
        right=nodes["right"].tolist(),
        unknown_goes_left=nodes["missing_go_to_left"].tolist(),
    )
