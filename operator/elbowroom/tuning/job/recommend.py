"""Decides what a job's next run should have."""

from itertools import compress

from msgspec import Struct

from elbowroom.analysis.interference.windows import Mask
from elbowroom.api.conf.edits import scaled_cpu
from elbowroom.api.conf.parameters import Configuration, Parameter, changed_parameters, to_spark_conf
from elbowroom.api.tuning import (
    LimitationReason,
    Recommendation,
    RecommendationEvidence,
    RecommendationStep,
    Trial,
    TrialResult,
    TuningState,
)
from elbowroom.text import counted
from elbowroom.tuning.job import words
from elbowroom.tuning.job.bounds import SIMILAR_INPUT_RATIO
from elbowroom.tuning.job.candidates import is_within_bounds, with_least_memory
from elbowroom.tuning.job.grid import cost_rate, grid_of, row_of
from elbowroom.tuning.job.memory import good_trials, is_too_little, proven_trials
from elbowroom.tuning.job.repair import repaired
from elbowroom.tuning.job.safety import is_safe, is_safe_repair
from elbowroom.tuning.job.search import Search

_MOST_FAILURES = 2


class _Choice(Struct, frozen=True):
    step: RecommendationStep
    setting: Configuration
    why: str


def recommend(tuning: TuningState, *, is_probe: bool = False, explores: bool = True) -> TuningState:
    """A probe's next run is a copy that nobody waits for, so it need not go back to the best in between."""
    search = _search(tuning)
    best = best_of(tuning, search)
    choice = _choose(tuning, search, best, is_probe)
    if (
        best
        and not explores
        and choice.step in (RecommendationStep.FIRST, RecommendationStep.EXPLORE, RecommendationStep.TRIM)
    ):
        choice = _Choice(
            RecommendationStep.SETTLED, best, "it is the best that has run, though another setting is worth a trial"
        )
    is_verified = any(one.setting == choice.setting for one in good_trials(tuning.trials))
    changes = {
        knob: one
        for knob, one in changed_parameters(tuning.written, choice.setting).items()
        if knob not in tuning.pinned
    }
    figures = (
        _figures(tuning, search, choice.setting) if search and choice.step is not RecommendationStep.REPAIR else {}
    )
    recommendation = Recommendation(
        step=choice.step,
        evidence=RecommendationEvidence.VERIFIED if is_verified else RecommendationEvidence.ESTIMATED,
        goal=tuning.aim.goal,
        message="",
        changes=to_spark_conf(changes) | scaled_cpu(tuning.cpu_amounts, tuning.written, changes),
        setting=choice.setting,
        limits=tuning.limits,
    ).model_copy(update=figures)
    message = words.message(recommendation, choice.why, search.deadline if search else None, tuning.pinned)
    recommendation = recommendation.model_copy(update={"message": message})
    fallback = (best or choice.setting) if is_too_little(tuning.written, tuning.trials) else tuning.written
    return tuning.model_copy(update={"best": best, "fallback": fallback, "recommendation": recommendation})


def best_of(tuning: TuningState, search: Search | None = None) -> Configuration | None:
    """Of the settings whose latest run that counts was good."""
    latest = {tuple(one.setting.values()): one for one in tuning.trials if one.result is not TrialResult.EXCUSED}
    proven = [one for one in proven_trials(tuning) if one in latest.values()]
    good = list(compress(proven, _are_allowed(tuning, [one.setting for one in proven])))
    search = search or _search(tuning)
    if search and (timed := [one.setting for one in good if _was_timed(tuning, one.setting)]):
        return search.best_of(timed)
    return good[-1].setting if good else None


def _search(tuning: TuningState) -> Search | None:
    timed = [one for one in tuning.trials if one.is_good and one.seconds]
    return Search(tuning, tuning.sketch, timed) if tuning.sketch and timed else None


def _was_timed(tuning: TuningState, setting: Configuration) -> bool:
    return any(one.seconds and one.setting == setting for one in tuning.trials)


def _are_allowed(tuning: TuningState, settings: list[Configuration]) -> Mask:
    grid = grid_of(settings)
    return is_within_bounds(tuning, grid) & is_safe(tuning, grid)


def _choose(tuning: TuningState, search: Search | None, best: Configuration | None, is_probe: bool) -> _Choice:
    last, written = tuning.trials[-1], tuning.written
    if contradiction := tuning.aim.bounds.validation_error:
        return _Choice(RecommendationStep.NONE, written, f"the bounds contradict each other: {contradiction}")
    if not best:
        return _without_a_good_run(tuning)
    if not (last.is_good or is_probe):
        return _after_failure(tuning, best)
    if any(one.reason is LimitationReason.STREAMING for one in tuning.limits):
        return _Choice(
            RecommendationStep.NONE if best == written else RecommendationStep.SETTLED,
            best,
            "only a lack of memory would be repaired",
        )
    if not (search and tuning.sketch):
        why = "it succeeded, but without a whole event log there is no runtime to improve on"
        return _Choice(RecommendationStep.NONE if best == written else RecommendationStep.SETTLED, best, why)
    if last.is_good and any(one.shortage for one in tuning.trials[-2:]) and last.setting == best:
        trimmed = row_of(with_least_memory(tuning, best, grid_of([best])), 0)
        is_less = (
            trimmed[Parameter.MEMORY] <= best[Parameter.MEMORY]
            and trimmed[Parameter.OVERHEAD] <= best[Parameter.OVERHEAD]
        )
        if is_less and trimmed != best and _are_allowed(tuning, [trimmed])[0]:
            return _Choice(RecommendationStep.TRIM, trimmed, words.of_peaks(last))
    if not is_probe and last.setting != best and not last.seconds:
        return _Choice(RecommendationStep.REVERT, best, "the last run left no event log to judge it by")
    if not is_probe and last.setting != written and search.is_regression(last, best):
        return _Choice(RecommendationStep.REVERT, best, "the last run was over 10% worse than the best known")
    return _explore(tuning, search, best)


def _without_a_good_run(tuning: TuningState) -> _Choice:
    short = next((one for one in reversed(tuning.trials) if one.shortage), None)
    if not (short and short.shortage):
        allowed = " with a setting that is allowed now" * any(one.is_good for one in tuning.trials)
        return _Choice(RecommendationStep.NONE, tuning.written, f"no run has succeeded{allowed}")
    if not is_too_little(tuning.written, [short]):
        return _Choice(
            RecommendationStep.NONE, tuning.written, "its manifest has more memory than the run that ran out of it"
        )
    if setting := repaired(tuning, short):
        return _Choice(RecommendationStep.REPAIR, setting, words.SHORTAGES[short.shortage])
    why = f"{words.SHORTAGES[short.shortage]}, and the bounds, its manifest or its nodes allow no more"
    keeps_repair = is_within_bounds(tuning, grid_of([short.setting]))[0] and is_safe_repair(
        tuning, short, short.setting
    )
    return _Choice(RecommendationStep.NONE, short.setting if keeps_repair else tuning.written, why)


def _after_failure(tuning: TuningState, best: Configuration) -> _Choice:
    last_two = tuning.trials[-2:]
    keeps_failing = len(last_two) == 2 and not any(one.is_good or one.shortage for one in last_two)
    if keeps_failing and not is_too_little(tuning.written, tuning.trials):
        return _Choice(
            RecommendationStep.REVERT,
            tuning.written,
            "two runs in a row failed, so it runs as written until one succeeds",
        )
    shortage = last_two[-1].shortage
    return _Choice(RecommendationStep.REVERT, best, words.SHORTAGES[shortage] if shortage else "the last run failed")


def _explore(tuning: TuningState, search: Search, best: Configuration) -> _Choice:
    assert tuning.sketch
    latest = next(one for one in reversed(tuning.trials) if one.is_good).volume
    alike = [
        one for one in tuning.trials if 1 / SIMILAR_INPUT_RATIO <= one.volume.ratio_to(latest) <= SIMILAR_INPUT_RATIO
    ]
    tried = {tuple(one.setting.values()) for one in alike}
    if len(tried) >= tuning.aim.max_trials:
        return _Choice(
            RecommendationStep.SETTLED, best, f"it is the best of {counted(len(tried), 'setting')}, the most allowed"
        )
    if _failures(tuning, alike) >= _MOST_FAILURES:
        return _Choice(RecommendationStep.SETTLED, best, "two trials failed, so no more are made")
    is_first = len({tuple(one.setting.values()) for one in tuning.trials if one.is_good}) == 1
    if setting := search.next_trial(best, is_first=is_first):
        return _Choice(
            RecommendationStep.FIRST if is_first else RecommendationStep.EXPLORE,
            setting,
            words.reasons(tuning, best, setting),
        )
    return _Choice(RecommendationStep.SETTLED, best, f"little is left to gain after {counted(len(tried), 'setting')}")


def _failures(tuning: TuningState, trials: list[Trial]) -> int:
    """Of settings that were tried for gain, and so not of those before the first success."""
    began = next(one.started for one in tuning.trials if one.is_good)
    failed = (one for one in trials if one.result is TrialResult.FAILED or one.shortage)
    return len({tuple(one.setting.values()) for one in failed if one.started > began and one.setting != tuning.written})


def _figures(tuning: TuningState, search: Search, setting: Configuration) -> dict[str, float]:
    seconds = search.seconds(setting)
    if setting == tuning.own or any(one.shortage for one in tuning.trials if one.setting == tuning.own):
        return {"seconds": round(seconds, 1)}
    ratio, (rate, own_rate) = seconds / search.seconds(tuning.own), cost_rate(grid_of([setting, tuning.own]))
    return {
        "seconds": round(seconds, 1),
        "runtime_change_percent": round(100 * (ratio - 1)),
        "cost_change_percent": round(100 * float(ratio * rate / own_rate - 1)),
    }
