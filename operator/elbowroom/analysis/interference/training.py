"""Trains the interference detector with scikit-learn, and exports its trees as plain numbers.

Each range of tasks that waited longer than expected is an example, repeated for each kind of evidence that the detector
may have. Training is deterministic: the same recordings give the same file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from elbowroom.analysis.arrays import Indices
from elbowroom.analysis.finding import CONTENTION, Reason
from elbowroom.analysis.interference.candidates import MIN_SLOWDOWN, CandidateSearch
from elbowroom.analysis.interference.columns import TaskColumns, task_columns
from elbowroom.analysis.interference.detector import Classifier, Detector, Forest, Tree, feature_table
from elbowroom.analysis.interference.features import Features
from elbowroom.analysis.interference.recordings import REASONS, LabeledRun
from elbowroom.analysis.interference.slowdowns import describe
from elbowroom.analysis.interference.windows import TaskRange
from elbowroom.errors import InputError

_MIN_LOADED_SHARE, _MAX_UNLOADED_SHARE = 0.6, 0.1  # Of a range's time. One in between is left out.
_MIN_RUN_SLOWDOWN = 1.1  # A load that slowed the run less than this may not be why a range was slow.
_HEALTHY_WEIGHT = 0.4  # With it, the shipped recordings have about as much weight without contention as with.
KUBELET_LAG_SECONDS = 20  # A kubelet has measured a run's end this long after it.
# The features that tell whether contention slowed a range. More of one can only make that more (1) or less (-1) likely.
_MONOTONIC_CONSTRAINTS = {
    **dict.fromkeys(("peer_slowdown", "extra_fetch", "extra_write", "executor_age"), 1),
    **dict.fromkeys(("deserialize_wait", "extra_deserialize_wait", "extra_lag"), 1),
    **dict.fromkeys(("other_process", "other_system", "gc"), -1),
    **dict.fromkeys(("crowded_cpu", "memory_contention", "disk_contention", "link_contention", "contention"), 1),
    **dict.fromkeys(("cpu_stall", "memory_stall"), 1),
}
_CAUSE_FEATURES = (
    *("extra_fetch", "extra_write", "deserialize_wait", "extra_deserialize_wait", "other_system"),
    *(
        "crowded_cpu",
        "memory_contention",
        "disk_contention",
        "link_contention",
        "cpu_stall",
        "memory_stall",
        "disk_stall",
    ),
)
_FOLDS = 3
_MAX_THRESHOLD = 1e30  # JSON has no infinity.


@dataclass(frozen=True)
class TrainingExample:
    features: Features
    has_nodes: bool
    cause: Reason | None
    weight: float
    workload: str


def training_set(runs: Sequence[LabeledRun]) -> list[TrainingExample]:
    """Builds the examples from labeled runs.

    Runs under a CPU limit are left out, because the model is not asked about those.
    """
    usable = [labeled for labeled in runs if not labeled.recording.cpu_limit and task_columns(labeled.run, {})]
    if not usable:
        raise InputError("no run can be used: each one failed, has no task CPU times, or ran under a CPU limit")
    return [example for labeled in usable for example in _examples_of(labeled)]


def train(examples: Sequence[TrainingExample]) -> Detector:
    """Fits one classifier to task metrics alone, and another to the examples that also have node statistics."""
    measured = [example for example in examples if example.has_nodes]
    with threadpool_limits(1):  # One thread sums in a fixed order, and is faster on so little data.
        from_tasks = _fit_classifier([example for example in examples if not example.has_nodes], "with task metrics")
        with_nodes = _fit_classifier(measured, "with node statistics") if measured else None
    return Detector(version=2, from_tasks=from_tasks, with_nodes=with_nodes)


def _examples_of(labeled: LabeledRun) -> Iterator[TrainingExample]:
    """Yields a run's slow ranges once for each combination of evidence.

    The run is read from its log, or live at two moments. Baselines are there or not. Node statistics are absent,
    frequent, or as rare as a stock kubelet's, with or without pressure stall information.
    """
    run = labeled.run
    late = run.started + 0.7 * run.seconds
    views = [
        (run, run.ended + KUBELET_LAG_SECONDS),
        *((labeled.as_seen_live(now), now) for now in (late, run.ended)),
    ]
    for number, (view, now) in enumerate(views):
        stock = labeled.node_evidence(now, stock_kubelet=True)
        frequent = [labeled.node_evidence(now, stock_kubelet=False, psi=psi) for psi in (True, False)]
        for variant, nodes in enumerate(({}, {}, stock, *frequent)):
            if tasks := task_columns(view, nodes):
                yield from _labeled_examples(labeled, tasks, has_baselines=(number + variant) % 2 == 0)


def _labeled_examples(labeled: LabeledRun, tasks: TaskColumns, *, has_baselines: bool) -> Iterator[TrainingExample]:
    search = CandidateSearch(tasks, labeled.baselines if has_baselines else {})
    candidates = list(search.waiting())
    if not (candidates or labeled.injection):
        # Few runs are slow without contention. Apart from their duration, which no feature shows, they look like this.
        by_node = (np.flatnonzero(tasks.node == node) for node in np.unique(tasks.node))
        candidates = [search.compare(TaskRange(rows[len(rows) // 3 :], is_open=False)) for rows in by_node]
    for candidate in candidates:
        example = describe(tasks, candidate)
        features = example.with_nodes if tasks.nodes else example.from_tasks
        cause, is_clear = _label(labeled, tasks, candidate.rows)
        if features and is_clear:
            weight = (1 if candidate.ratio >= MIN_SLOWDOWN else _HEALTHY_WEIGHT) / len(candidates)
            yield TrainingExample(features, bool(tasks.nodes), cause, weight, labeled.workload)


def _label(labeled: LabeledRun, tasks: TaskColumns, rows: Indices) -> tuple[Reason | None, bool]:
    """Returns the contention that slowed these tasks, if any, and whether the schedule makes that clear."""
    if not (injection := labeled.injection):
        return None, True
    began, ended = tasks.launched[rows], tasks.finished[rows]
    overlap = (np.minimum(ended, injection.ended) - np.maximum(began, injection.began)).clip(min=0)
    if (share := overlap.sum() / (ended - began).sum()) <= _MAX_UNLOADED_SHARE:
        return None, True
    placement = labeled.recording.placements.get(tasks.executor_ids[tasks.executor[rows[0]]])
    is_beside = placement is not None and placement.node in injection.load.nodes
    cause = REASONS[injection.load.resource]
    is_slowed = is_beside and share >= _MIN_LOADED_SHARE and labeled.slowdown >= _MIN_RUN_SLOWDOWN
    return cause, is_slowed and cause in CONTENTION


def _fit_classifier(examples: Sequence[TrainingExample], kind: str) -> Classifier:
    slowed = [example for example in examples if example.cause]
    if len({example.workload for example in slowed}) < 2:
        raise InputError(
            f"training needs at least two workloads {kind}, each run alone and beside a load that slowed it"
        )
    causes = [cause for cause in CONTENTION if any(example.cause is cause for example in slowed)]
    labels = np.array([causes.index(example.cause) for example in slowed if example.cause])
    return Classifier(
        slowed=_fit_calibrated(examples),
        cause=_fit_forest(slowed, labels, rounds=25) if len(causes) > 1 else Forest(["share"], [0], []),
        causes=causes,
    )


def _fit_calibrated(examples: Sequence[TrainingExample]) -> Forest:
    """Fits the forest that tells whether contention slowed a range.

    Platt scaling on held-out workloads calibrates its probabilities.
    """
    is_slowed = np.array([bool(example.cause) for example in examples])
    workloads, out_of_fold = [example.workload for example in examples], np.zeros(len(examples))
    for fitted, held_out in GroupKFold(min(_FOLDS, len(set(workloads)))).split(out_of_fold, groups=workloads):
        forest = _fit_forest([examples[row] for row in fitted], is_slowed[fitted], 60, _MONOTONIC_CONSTRAINTS)
        out_of_fold[held_out] = forest.scores([examples[row].features for row in held_out])[:, 0]
    platt = LogisticRegression().fit(out_of_fold[:, None], is_slowed, [example.weight for example in examples])
    if platt.coef_[0, 0] <= 0:  # Scaling by this would make a detector that blames the clean runs.
        raise InputError(
            "the trained model does no better than chance on held-out workloads; add more workloads and runs"
        )
    return _fit_forest(
        examples, is_slowed, 60, _MONOTONIC_CONSTRAINTS, float(platt.coef_[0, 0]), float(platt.intercept_[0])
    )


def _fit_forest(
    examples: Sequence[TrainingExample],
    labels: np.ndarray,
    rounds: int,
    constraints: dict[str, int] | None = None,
    scale: float = 1,
    shift: float = 0,
) -> Forest:
    """Fits gradient-boosted trees and exports them, with their scores multiplied by `scale` and moved by `shift`."""
    features = [example.features for example in examples]
    names = [name for name in constraints or _CAUSE_FEATURES if not np.isnan(feature_table(features, [name])).all()]
    table = feature_table(features, names)
    model = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=0.15,
        max_depth=3,
        max_bins=63,
        min_samples_leaf=20,
        l2_regularization=5,
        max_features=0.5,
        monotonic_cst=[constraints.get(name, 0) for name in names] if constraints else None,
        early_stopping=False,
        random_state=0,
    ).fit(table, labels, [example.weight for example in examples])
    # scikit-learn has no public API for its trees, so the copy is checked against the original.
    trees = [_export_tree(output, tree.nodes, scale) for step in model._predictors for output, tree in enumerate(step)]
    forest = Forest(names, (model._baseline_prediction[0] * scale + shift).round(5).tolist(), trees)
    expected = model.decision_function(table).reshape(len(table), -1) * scale + shift
    if np.abs(forest.scores(features) - expected).max() > 0.01:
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
