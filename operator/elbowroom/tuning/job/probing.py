"""Which trial copy to run next, within a budget."""

import math

from msgspec import Struct

from elbowroom.api.conf.parameters import Configuration, total_cores
from elbowroom.api.tuning import Objective, RecommendationStep, TuningState
from elbowroom.tuning.job.recommend import recommend

_PATIENCE = 3  # Times its expected runtime.
_START_SECONDS = 300
_UNKNOWN_SECONDS = 3600
_TRIED = (RecommendationStep.FIRST, RecommendationStep.EXPLORE, RecommendationStep.REPAIR, RecommendationStep.TRIM)


class Budget(Struct, frozen=True):
    runs: int
    core_seconds: float = math.inf
    longest_seconds: float | None = None  # Of one copy.

    def after(self, setting: Configuration, seconds: float) -> "Budget":
        return Budget(self.runs - 1, self.core_seconds - seconds * _cores(setting), self.longest_seconds)


class Probe(Struct, frozen=True):
    setting: Configuration
    longest_seconds: float


def next_probe(tuning: TuningState | None, written: Configuration, aim: Objective, budget: Budget) -> Probe | str:
    """Or why there is none. A copy is stopped when it has spent what is left."""
    setting, seconds = written, None
    if tuning and all(written[knob] == value for knob, value in tuning.written.items() if knob not in tuning.pinned):
        wanted = recommend(tuning.model_copy(update={"aim": aim}), is_probe=True).recommendation
        if not wanted or wanted.step not in _TRIED:
            return "there is nothing more to try"
        setting, seconds = wanted.setting, wanted.seconds
    if budget.runs < 1:
        return "that is as many as --runs allows"
    if (affordable := budget.core_seconds / _cores(setting)) <= (seconds or 0):
        return "another would go over --core-hours"
    patience = _PATIENCE * seconds + _START_SECONDS if seconds else _UNKNOWN_SECONDS
    return Probe(setting, min(budget.longest_seconds or patience, affordable))


def _cores(setting: Configuration) -> int:
    return total_cores(setting) + 1
