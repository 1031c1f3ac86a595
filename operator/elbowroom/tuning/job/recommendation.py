"""Decides what a job's next run should have."""

from collections.abc import Sequence
from itertools import compress

from msgspec import Struct

from elbowroom.analysis.arrays import Mask
from elbowroom.api.conf.edits import scaled_cpu
from elbowroom.api.conf.parameters import (
    PROPERTY_NAMES,
    Configuration,
    Parameter,
    changed_parameters,
    format_value,
    to_spark_conf,
    total_cores,
)
from elbowroom.api.tuning import (
    LimitationReason,
    MemoryShortage,
    Recommendation,
    RecommendationEvidence,
    RecommendationStep,
    Trial,
    TrialResult,
    TuningState,
)
from elbowroom.prediction.numbers import Mask
from elbowroom.text import counted
from elbowroom.tuning.job.memory import good_trials, is_known_insufficient, proven_trials
from elbowroom.tuning.job.repair import repair_configuration
from elbowroom.tuning.job.safety import is_safe, is_safe_repair
from elbowroom.tuning.job.search import BayesianSearch, is_within_bounds, with_min_memory
from elbowroom.tuning.job.search_space import SIMILAR_INPUT_RATIO, configuration_at, cost_rate, grid_of
from elbowroom.units import format_duration

# MERGED: Says what is recommended, and why.

SHORTAGES = {
    MemoryShortage.HEAP: "an executor ran out of heap",
    MemoryShortage.OVERHEAD: "an executor ran out of memory outside its heap",
    MemoryShortage.PARTITIONS: "shuffle partitions were too large for the heap",
    MemoryShortage.BROADCAST: "a broadcast was too large for the driver",
    MemoryShortage.DRIVER_HEAP: "the driver ran out of heap",
    MemoryShortage.DRIVER_OVERHEAD: "the driver ran out of memory outside its heap",
}


def _message(recommendation: Recommendation, why: str, deadline: float | None, pinned: Sequence[Parameter]) -> str:
    changes = ", ".join(f"{name}={value}" for name, value in recommendation.changes.items())
    gains = recommendation.runtime_change_percent or 0, recommendation.cost_change_percent or 0
    is_trial = recommendation.step is RecommendationStep.EXPLORE or (
        recommendation.step is RecommendationStep.FIRST and min(gains) > -2
    )
    verb = "As a trial, set" if is_trial else "Set"
    sentences = [f"{f'{verb} {changes}' if changes else 'Change nothing'}: {why}."]
    if (seconds := recommendation.seconds) is not None:
        verb = "Verified: it took" if recommendation.evidence is RecommendationEvidence.VERIFIED else "Estimated:"
        runtime, cost = recommendation.runtime_change_percent, recommendation.cost_change_percent
        against = f", which is {runtime:+}% in runtime and {cost:+}% in cost" if runtime is not None else ""
        sentences.append(f"{verb} {format_duration(seconds)}{against}.")
        if deadline and seconds > deadline:
            sentences.append(f"That misses its deadline of {format_duration(deadline)}.")
    elif changes:
        sentences.append(
            "A run has verified it."
            if recommendation.evidence is RecommendationEvidence.VERIFIED
            else "Not yet verified."
        )
    if pinned:
        sentences.append(f"Not tunable here: {', '.join(PROPERTY_NAMES[knob] for knob in pinned)}.")
    return " ".join(sentences)


def of_peaks(trial: Trial) -> str:
    peaks = {"the heap": (trial.peak_heap, Parameter.MEMORY), "the overhead": (trial.peak_overhead, Parameter.OVERHEAD)}
    told = [
        f"{name} peaked at {peak}m of {format_value(knob, trial.setting[knob])}"
        for name, (peak, knob) in peaks.items()
        if peak
    ]
    return " and ".join(told) or "less memory has been enough"


def reasons(tuning: TuningState, best: Configuration, setting: Configuration) -> str:
    """What in the best run speaks for each change from it."""
    assert tuning.sketch
    sketch, trial = tuning.sketch, next(one for one in reversed(tuning.trials) if one.setting == best and one.is_good)
    busy = sum(one.seconds * min(one.tasks * one.company / sketch.slots, 1) for one in sketch.stages) / sketch.seconds
    cores, memory = total_cores(setting) - total_cores(best), setting[Parameter.MEMORY] - best[Parameter.MEMORY]
    threshold = setting[Parameter.BROADCAST] - best[Parameter.BROADCAST]
    found = {
        f"its cores had tasks for about {busy:.0%} of the run": cores < 0,
        "more cores may pay": cores > 0,
        "tasks spilled": memory > 0 and any(one.spill for one in sketch.stages),
        "garbage collection was heavy": memory > 0 and any(one.gc > 0.1 for one in sketch.stages),
        of_peaks(trial.model_copy(update={"peak_overhead": None})): memory < 0,
        "it has more shuffle partitions than it needs": setting[Parameter.PARTITIONS] < best[Parameter.PARTITIONS],
        "smaller tasks may pay": setting[Parameter.PARTITIONS] > best[Parameter.PARTITIONS]
        or setting[Parameter.SPLIT] < best[Parameter.SPLIT],
        "a shuffled join has a side that is small enough to broadcast": threshold > 0,
        "a broadcast may cost more than it saves": threshold < 0,
    }
    return "; ".join(filter(found.get, found)) or "another shape of the same resources may pay"


_MOST_FAILURES = 2


class _Choice(Struct, frozen=True):
    step: RecommendationStep
    setting: Configuration
    why: str


def recommend(tuning: TuningState, *, is_probe: bool = False, explores: bool = True) -> TuningState:
    """A probe's next run is a copy that nobody waits for, so it need not go back to the best in between."""
    search = _search(tuning)
    best = best_configuration(tuning, search)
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
    message = _message(recommendation, choice.why, search.deadline if search else None, tuning.pinned)
    recommendation = recommendation.model_copy(update={"message": message})
    fallback = (best or choice.setting) if is_known_insufficient(tuning.written, tuning.trials) else tuning.written
    return tuning.model_copy(update={"best": best, "fallback": fallback, "recommendation": recommendation})


def best_configuration(tuning: TuningState, search: BayesianSearch | None = None) -> Configuration | None:
    """Of the settings whose latest run that counts was good."""
    latest = {tuple(one.setting.values()): one for one in tuning.trials if one.result is not TrialResult.EXCUSED}
    proven = [one for one in proven_trials(tuning) if one in latest.values()]
    good = list(compress(proven, _are_allowed(tuning, [one.setting for one in proven])))
    search = search or _search(tuning)
    if search and (timed := [one.setting for one in good if _was_timed(tuning, one.setting)]):
        return search.best_of(timed)
    return good[-1].setting if good else None


def _search(tuning: TuningState) -> BayesianSearch | None:
    timed = [one for one in tuning.trials if one.is_good and one.seconds]
    return BayesianSearch(tuning, tuning.sketch, timed) if tuning.sketch and timed else None


def _was_timed(tuning: TuningState, setting: Configuration) -> bool:
    return any(one.seconds and one.setting == setting for one in tuning.trials)


def _are_allowed(tuning: TuningState, settings: list[Configuration]) -> Mask:
    grid = grid_of(settings)
    return is_within_bounds(tuning, grid) & is_safe(tuning, grid)


def _choose(tuning: TuningState, search: BayesianSearch | None, best: Configuration | None, is_probe: bool) -> _Choice:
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
        trimmed = configuration_at(with_min_memory(tuning, best, grid_of([best])), 0)
        is_less = (
            trimmed[Parameter.MEMORY] <= best[Parameter.MEMORY]
            and trimmed[Parameter.OVERHEAD] <= best[Parameter.OVERHEAD]
        )
        if is_less and trimmed != best and _are_allowed(tuning, [trimmed])[0]:
            return _Choice(RecommendationStep.TRIM, trimmed, of_peaks(last))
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
    if not is_known_insufficient(tuning.written, [short]):
        return _Choice(
            RecommendationStep.NONE, tuning.written, "its manifest has more memory than the run that ran out of it"
        )
    if setting := repair_configuration(tuning, short):
        return _Choice(RecommendationStep.REPAIR, setting, SHORTAGES[short.shortage])
    why = f"{SHORTAGES[short.shortage]}, and the bounds, its manifest or its nodes allow no more"
    keeps_repair = is_within_bounds(tuning, grid_of([short.setting]))[0] and is_safe_repair(
        tuning, short, short.setting
    )
    return _Choice(RecommendationStep.NONE, short.setting if keeps_repair else tuning.written, why)


def _after_failure(tuning: TuningState, best: Configuration) -> _Choice:
    last_two = tuning.trials[-2:]
    keeps_failing = len(last_two) == 2 and not any(one.is_good or one.shortage for one in last_two)
    if keeps_failing and not is_known_insufficient(tuning.written, tuning.trials):
        return _Choice(
            RecommendationStep.REVERT,
            tuning.written,
            "two runs in a row failed, so it runs as written until one succeeds",
        )
    shortage = last_two[-1].shortage
    return _Choice(RecommendationStep.REVERT, best, SHORTAGES[shortage] if shortage else "the last run failed")


def _explore(tuning: TuningState, search: BayesianSearch, best: Configuration) -> _Choice:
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
            reasons(tuning, best, setting),
        )
    return _Choice(RecommendationStep.SETTLED, best, f"little is left to gain after {counted(len(tried), 'setting')}")


def _failures(tuning: TuningState, trials: list[Trial]) -> int:
    """Of settings that were tried for gain, and so not of those before the first success."""
    began = next(one.started for one in tuning.trials if one.is_good)
    failed = (one for one in trials if one.result is TrialResult.FAILED or one.shortage)
    return len({tuple(one.setting.values()) for one in failed if one.started > began and one.setting != tuning.written})


def _figures(tuning: TuningState, search: BayesianSearch, setting: Configuration) -> dict[str, float]:
    seconds = search.seconds(setting)
    if setting == tuning.own or any(one.shortage for one in tuning.trials if one.setting == tuning.own):
        return {"seconds": round(seconds, 1)}
    ratio, (rate, own_rate) = seconds / search.seconds(tuning.own), cost_rate(grid_of([setting, tuning.own]))
    return {
        "seconds": round(seconds, 1),
        "runtime_change_percent": round(100 * (ratio - 1)),
        "cost_change_percent": round(100 * float(ratio * rate / own_rate - 1)),
    }
