"""Fits the detector to the recordings. The same recordings give the same file."""

import argparse
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from benchmarks.interference.cases import cases_of
from benchmarks.interference.examples import UNDISTURBED, Examples, examples_of
from benchmarks.interference.own_runs import read_schedule
from benchmarks.interference.records import RECORDS, load_all
from elbowroom.analysis.finding import INTERFERENCE
from elbowroom.analysis.interference.detector import SHIPPED_DETECTOR, Classifier, Detector, Forest, Tree
from elbowroom.errors import InputError

# More of these can only make a neighbour more likely (1) or less likely (-1).
_DIRECTIONS = {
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
_OF_THE_CAUSE = (
    *("fetch", "write", "start_drag", "lag", "other_system", "node_cpu"),
    *("cpu_rivalry", "memory_rivalry", "disk_rivalry", "link_rivalry", "cpu_stall", "memory_stall", "disk_stall"),
)
_FOLDS = 3
_HUGE = 1e30  # JSON has no infinity.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS, help="of recordings")
    parser.add_argument("--own-runs", type=Path, metavar="SCHEDULE", help="also learn from the event logs in this list")
    parser.add_argument("--output", type=Path, default=SHIPPED_DETECTOR)
    options = parser.parse_args()
    try:
        cases = cases_of(load_all(options.folder) + (read_schedule(options.own_runs) if options.own_runs else []))
    except InputError as error:
        parser.exit(2, f"{error}\n")
    options.output.write_bytes(msgspec.json.encode(train(examples_of(cases))) + b"\n")
    print(f"Wrote {options.output}, from {len(cases)} runs.")


def train(examples: Examples) -> Detector:
    is_measured = ~np.isnan(examples.features["node_cpu"])
    with threadpool_limits(1):  # Sums in one order, and is quicker on so little data.
        with_nodes = _judge(examples.where(is_measured)) if is_measured.any() else None
        return Detector(from_tasks=_judge(examples.where(~is_measured)), with_nodes=with_nodes)


def _judge(examples: Examples) -> Classifier:
    is_slowed = examples.labels != UNDISTURBED
    slowed = examples.where(is_slowed)
    causes = np.unique(slowed.labels)
    return Classifier(
        slowed=_calibrated(examples, is_slowed),
        cause=_fit(slowed, slowed.labels, rounds=25) if len(causes) > 1 else Forest(["share"], [0], []),
        causes=[INTERFERENCE[cause] for cause in causes],
    )


def _calibrated(examples: Examples, is_slowed: np.ndarray) -> Forest:
    """Scaled so that its odds hold for workloads that it has not seen."""
    unseen = np.zeros(len(is_slowed))
    for seen, held_out in GroupKFold(min(_FOLDS, len(set(examples.workloads)))).split(
        unseen, groups=examples.workloads
    ):
        forest = _fit(examples.where(seen), is_slowed[seen], rounds=60, directions=_DIRECTIONS)
        unseen[held_out] = forest.scores(examples.where(held_out).features)[:, 0]
    line = LogisticRegression().fit(unseen[:, None], is_slowed, examples.weights)
    return _fit(examples, is_slowed, 60, _DIRECTIONS, float(line.coef_[0, 0]), float(line.intercept_[0]))


def _fit(
    examples: Examples,
    labels: np.ndarray,
    rounds: int,
    directions: dict[str, int] | None = None,
    scale: float = 1,
    shift: float = 0,
) -> Forest:
    wanted = directions or _OF_THE_CAUSE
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
        monotonic_cst=[directions.get(name, 0) for name in names] if directions else None,
        early_stopping=False,
        random_state=0,
    ).fit(table, labels, examples.weights)
    # scikit-learn has no public way to the trees, so the copy is checked against the original.
    trees = [_tree(output, one.nodes, scale) for each in model._predictors for output, one in enumerate(each)]
    forest = Forest(names, (model._baseline_prediction[0] * scale + shift).round(5).tolist(), trees)
    expected = model.decision_function(table).reshape(len(table), -1) * scale + shift
    if np.abs(forest.scores(examples.features) - expected).max() > 0.01:
        raise RuntimeError("the exported trees differ from scikit-learn's; has its layout changed?")
    if not directions and len(forest.baseline) == 1:  # Of two causes, it gives the odds of the second alone.
        return Forest(names, [0, *forest.baseline], [msgspec.structs.replace(tree, output=1) for tree in trees])
    return forest


def _tree(output: int, nodes: Any, scale: float) -> Tree:
    is_leaf = nodes["is_leaf"].astype(bool)
    return Tree(
        output=output,
        feature=np.where(is_leaf, -1, nodes["feature_idx"]).tolist(),
        threshold=np.where(is_leaf, (nodes["value"] * scale).round(5), nodes["num_threshold"].clip(max=_HUGE)).tolist(),
        left=nodes["left"].tolist(),
        right=nodes["right"].tolist(),
        unknown_goes_left=nodes["missing_go_to_left"].tolist(),
    )


if __name__ == "__main__":
    main()
