"""Which trial copy to run next, within a budget."""

import math

from msgspec import Struct

from elbowroom.api.conf.setting import Setting, total_cores
from elbowroom.tuning.job.aim import Aim
from elbowroom.tuning.job.recommend import recommend
from elbowroom.tuning.job.state import Step, Tuning

_PATIENCE = 3  # Times its expected runtime.
_START_SECONDS = 300
_UNKNOWN_SECONDS = 3600
_TRIED = (Step.FIRST, Step.EXPLORE, Step.REPAIR, Step.TRIM)


class Budget(Struct, frozen=True):
    runs: int
    core_seconds: float = math.inf
    longest_seconds: float | None = None  # Of one copy.

    def after(self, setting: Setting, seconds: float) -> "Budget":
        return Budget(self.runs - 1, self.core_seconds - seconds * _cores(setting), self.longest_seconds)


class Probe(Struct, frozen=True):
    setting: Setting
    longest_seconds: float


def next_probe(tuning: Tuning | None, written: Setting, aim: Aim, budget: Budget) -> Probe | str:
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


def _cores(setting: Setting) -> int:
    return total_cores(setting) + 1
