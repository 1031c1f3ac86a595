"""Which runs to keep when there is no room for all."""

import math
from collections.abc import Sequence

from elbowroom.api.profile import RunOutcome, RunRecord
from elbowroom.prediction.sizes import common_sizes

_LATEST = 5  # These stay whatever their outcome, for people to see.
_LIKE = 0.25  # Runs within this many doublings of each other teach the same.


def without_least_useful(runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Keeps the latest clean runs, for the level and the trend, and the most varied of the rest, for the scaling."""
    clean = [index for index, run in enumerate(runs) if run.outcome is RunOutcome.CLEAN]
    unclean = [index for index in range(len(runs) - _LATEST) if index not in clean]
    if unclean or len(clean) < 2:
        dropped = unclean[0] if unclean else min(set(range(len(runs))) - set(clean))
    else:
        dropped = clean[_most_redundant([runs[index] for index in clean])]
    return [*runs[:dropped], *runs[dropped + 1 :]]


def _most_redundant(runs: Sequence[RunRecord]) -> int:
    """Among the older third, the run that a later one is most like."""
    _, sizes = common_sizes(runs)
    places = [(math.log2(size), math.log2(run.cores)) for size, run in zip(sizes, runs, strict=True)]

    def novelty(index: int) -> float:
        return max(_LIKE, min(math.dist(places[index], later) for later in places[index + 1 :]))

    return min(range(max(1, len(runs) // 3)), key=novelty)
