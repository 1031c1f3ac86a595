"""Which stage waited for which. A log does not link the stages of different jobs, so the order in time stands in."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.breakdown.work import Work
from elbowroom.analysis.interference.windows import Indices, Vector


class Order(Struct, frozen=True, kw_only=True):
    """By stage, except `by_end`."""

    submitted: Vector
    ended: Vector
    by_end: Indices
    awaited: Indices  # How many of `by_end` had ended when it was submitted.

    def last_awaited(self, stage: int) -> int | None:
        return int(self.by_end[self.awaited[stage] - 1]) if self.awaited[stage] else None

    def critical_path(self) -> list[int]:
        path = [int(self.by_end[-1])]
        while (earlier := self.last_awaited(path[-1])) is not None:
            path.append(earlier)
        return path[::-1]


def order_of(work: Work) -> Order:
    first = np.array([work.launched[rows[0]] for rows in work.rows])
    submitted = np.minimum([stage.submitted or np.inf for stage in work.stages], first)
    # A killed or speculative task may outlive its stage. No stage ends as it begins, or it would wait for itself.
    last = np.array([work.finished[rows].max() for rows in work.rows])
    ended = np.maximum(np.minimum([stage.completed or np.inf for stage in work.stages], last), first + 1e-4)
    by_end = np.argsort(ended, kind="stable")
    awaited = np.searchsorted(ended[by_end], submitted, side="right")
    return Order(submitted=submitted, ended=ended, by_end=by_end, awaited=awaited)
